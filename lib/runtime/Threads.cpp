// Runs generated loops on oneDNN's OpenMP threads.
//
// A second pool would spin against the first. Clang's `#pragma omp` needs
// LLVM's runtime while oneDNN is usually built on GNU's, so this calls the GNU
// entry point, which both runtimes export.

#include "lib/runtime/Threads.h"

#include "lib/runtime/Team.h"

#include <pthread.h>
#include <utility>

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

/// The one that this thread leads.
static thread_local Team *currentTeam = nullptr;

void runWithTeam(const std::function<void()> &work) {
  if (getNumThreads() == 1)
    return work();
  struct Region {
    const std::function<void()> &work;
    Team team;
  } region{work, Team(getNumThreads())};
  auto join = [](void *data) {
    auto &[work, team] = *static_cast<Region *>(data);
    if (int member = omp_get_thread_num())
      return team.serve(member);
    Team *outer = std::exchange(currentTeam, &team);
    team.setSize(omp_get_num_threads());
    work();
    team.dismiss();
    currentTeam = outer;
  };
  GOMP_parallel(join, &region, /*threads=*/0, /*flags=*/0);
}

void runParallel(Task task, void *const *buffers, int64_t extent) {
  if (currentTeam)
    return currentTeam->run(task, buffers, extent);
  if (getNumThreads() == 1)
    return task(buffers, 0, extent);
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
