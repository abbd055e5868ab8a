// Runs generated loops on oneDNN's OpenMP threads.
//
// A second pool would spin against the first. Clang's `#pragma omp` needs
// LLVM's runtime while oneDNN is usually built on GNU's, so this calls the GNU
// entry point, which both runtimes export.

#include "lib/runtime/Threads.h"

#include "lib/runtime/CpuQuota.h"
#include "lib/runtime/Team.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <pthread.h>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): OpenMP's names.
extern "C" {
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags);
int omp_get_dynamic();
int omp_get_max_active_levels();
int omp_get_max_threads();
int omp_get_num_procs();
int omp_get_num_threads();
int omp_get_thread_limit();
int omp_get_thread_num();
int omp_in_parallel();
int omp_pause_resource_all(int kind);
void omp_set_dynamic(int isDynamic);
void omp_set_num_threads(int count);
}
// NOLINTEND(readability-identifier-naming)

namespace qopt::runtime {

static constexpr int kSoftPause = 1;

/// A child has none of its parent's threads, and GNU's OpenMP would wait for
/// them for ever. So they end before a fork, and start again when needed.
[[maybe_unused]] static const int kForkHandler = pthread_atfork(
    [] { omp_pause_resource_all(/*kind=*/kSoftPause); }, nullptr, nullptr);

/// How many of `wanted` a region gets, unless OpenMP may adjust the number.
static int limitToGranted(int wanted) {
  // oneDNN opens no region within another, even where nesting is allowed.
  if (omp_in_parallel() || omp_get_max_active_levels() < 1)
    return 1;
  return std::min(wanted, omp_get_thread_limit());
}

/// Those that are open on this thread.
static thread_local int numScopes = 0;

int getNumThreads() {
  static const bool isSetByUser = [] {
    const char *setting = std::getenv("OMP_NUM_THREADS");
    return setting && *setting;
  }();
  int count = limitToGranted(omp_get_max_threads());
  return numScopes > 0 || isSetByUser ? count : limitToCpuQuota(count);
}

int countCores() {
  // GNU's OpenMP reads the affinity mask into a global buffer.
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  return omp_get_num_procs();
}

ThreadScope::ThreadScope(int count)
    : previous(omp_get_max_threads()), wasDynamic(omp_get_dynamic()) {
  omp_set_num_threads(count > 0 ? limitToGranted(count) : getNumThreads());
  omp_set_dynamic(false);
  ++numScopes;
}

ThreadScope::~ThreadScope() {
  --numScopes;
  omp_set_dynamic(wasDynamic);
  omp_set_num_threads(previous);
}

/// The one that this thread leads.
static thread_local Team *currentTeam = nullptr;

void runWithTeam(TeamSize &size, const std::function<void()> &work) {
  Clock::time_point start = Clock::now();
  ThreadScope scope(size.choose(getNumThreads(), start));
  if (getNumThreads() == 1)
    return work();
  struct Region {
    const std::function<void()> &work;
    Team team;
    Clock::duration inside = {};
  } region{work, Team(getNumThreads())};
  auto join = [](void *data) {
    auto &[work, team, inside] = *static_cast<Region *>(data);
    if (int member = omp_get_thread_num())
      return team.serve(member);
    Team *outer = std::exchange(currentTeam, &team);
    team.setSize(omp_get_num_threads());
    Clock::time_point entered = Clock::now();
    work();
    inside = Clock::now() - entered;
    team.dismiss();
    currentTeam = outer;
  };
  GOMP_parallel(join, &region, /*threads=*/0, /*flags=*/0);
  // A region ends only once every member has run.
  Clock::time_point end = Clock::now();
  size.record(getNumThreads(), start, end,
              end - start - region.inside + region.team.getWaited());
}

void runParallel(Task task, void *const *buffers, int64_t extent) {
  if (extent <= 1)
    return task(buffers, 0, extent);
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
