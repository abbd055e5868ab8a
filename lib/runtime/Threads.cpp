// Runs generated loops on oneDNN's OpenMP threads.
//
// A second pool would spin against the first. Clang's `#pragma omp` needs
// LLVM's runtime while oneDNN is usually built on GNU's, so this calls the GNU
// entry point, which both runtimes export.

#include "lib/runtime/Threads.h"

#include <pthread.h>

// NOLINTBEGIN(readability-identifier-naming): OpenMP's names.
extern "C" {
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags);
int omp_get_max_threads();
int omp_get_num_threads();
int omp_get_thread_num();
int omp_pause_resource_all(int kind);
void omp_set_num_threads(int count);
}
// NOLINTEND(readability-identifier-naming)

namespace qopt::runtime {

static constexpr int kSoftPause = 1;

/// A child has none of its parent's threads, and GNU's OpenMP would wait for
/// them for ever. So they end before a fork, and start again when needed.
[[maybe_unused]] static const int kForkHandler = pthread_atfork(
    [] { omp_pause_resource_all(/*kind=*/kSoftPause); }, nullptr, nullptr);

int getNumThreads() { return omp_get_max_threads(); }

ThreadScope::ThreadScope(int count) : previous(getNumThreads()) {
  if (count > 0)
    omp_set_num_threads(count);
}

ThreadScope::~ThreadScope() { omp_set_num_threads(previous); }

void runParallel(Task task, void *const *buffers, int64_t extent) {
  struct Job {
    Task task;
    void *const *buffers;
    int64_t extent;
  } job{task, buffers, extent};
  auto runShare = [](void *data) {
    const Job &job = *static_cast<Job *>(data);
    int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
    job.task(job.buffers, job.extent * thread / threads,
             job.extent * (thread + 1) / threads);
  };
  GOMP_parallel(runShare, &job, /*threads=*/0, /*flags=*/0);
}

} // namespace qopt::runtime
