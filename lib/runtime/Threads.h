// The one pool of threads, which is OpenMP's.

#ifndef QOPT_LIB_RUNTIME_THREADS_H
#define QOPT_LIB_RUNTIME_THREADS_H

#include "lib/runtime/Abi.h"
#include "lib/runtime/TeamSize.h"

#include <functional>

namespace qopt::runtime {

constexpr int kMaxThreads = 1024;

/// For work that the calling thread starts. It is no more than OpenMP can
/// grant, and by default no more than a container's quota.
int getNumThreads();

/// Those that the calling thread's team may run on.
int countCores();

/// Sets the number of threads for a while, since the host program may use
/// OpenMP too. Meanwhile each parallel region gets exactly `getNumThreads()`
/// threads, which oneDNN relies on. So call oneDNN only within a scope.
class ThreadScope {
public:
  /// 0 keeps the number.
  explicit ThreadScope(int count);
  ThreadScope(const ThreadScope &) = delete;
  ThreadScope &operator=(const ThreadScope &) = delete;
  ~ThreadScope();

private:
  int previous;
  bool wasDynamic;
};

/// Shares `[0, extent)` among the threads.
void runParallel(Task task, void *const *buffers, int64_t extent);

/// Calls `work` on this thread, within one parallel region. The other threads
/// stand by for its calls to `runParallel`, which then cost far less.
void runWithTeam(TeamSize &size, const std::function<void()> &work);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_THREADS_H
