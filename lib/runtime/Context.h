// The kernels and the memory for one inference at a time.

#ifndef QOPT_LIB_RUNTIME_CONTEXT_H
#define QOPT_LIB_RUNTIME_CONTEXT_H

#include "lib/runtime/Failure.h"
#include "lib/runtime/Model.h"
#include "lib/runtime/Threads.h"

#include <exception>
#include <functional>
#include <vector>

namespace qopt::runtime {

using Observer =
    std::function<void(int64_t index, const float *data, int64_t count)>;

/// Its functions throw on failure.
class Context : Host {
public:
  /// With 0 `threads` it takes the calling thread's current number. Only a
  /// model for the GPU heeds `device`.
  Context(std::shared_ptr<Model> model, int threads, int device = 0);

  /// `buffers` holds the inputs, then the outputs. `observer` receives the
  /// tensors of the model's `qnn.observe` ops.
  void run(const void *const *buffers, const Observer &observer = nullptr);
  /// With open shapes, the arena grows to what the largest have needed.
  void reserveArena(size_t bytes);
  std::vector<std::string> getSlowReasons() const;
  const Kernel &getKernel(size_t index) const { return *kernels[index]; }
  /// Null unless the model runs on the GPU.
  cuda::Graph *getGraph() const { return graph; }

private:
  static Host getServices();
  static Context &of(Host *host) { return *static_cast<Context *>(host); }

  /// An exception cannot pass through compiled code, so the first one waits
  /// here, and the work after it is skipped.
  template <typename Work>
  void attempt(Work work) noexcept;
  void rethrow();
  void addConv(const ConvDescriptor &conv, const void *weights,
               const float *scales, const float *bias,
               const ConvExtension &extension, Task finish);
  void addGraph(const char *ptx, int capability);
  void runKernel(size_t index, void *const *buffers);
  void runProgram(const void *const *buffers, void *memory,
                  const Observer &observer);
  void runWithOneDnn(const void *const *buffers, const Observer &observer);

  std::shared_ptr<Model> model;
  /// Those that were asked for, and those that the kernels were made for.
  int threads, plannedThreads = 0;
  int device;
  TeamSize teamSize{countCores()};
  /// Runs in this one's place while there is another number of threads.
  std::unique_ptr<Context> standIn;
  std::vector<std::unique_ptr<Kernel>> kernels;
  /// oneDNN does not tell how long its threads wait for each other, so that is
  /// taken from how far a run's kernels fall behind their best times.
  std::vector<Clock::duration> bestTimes;
  Clock::duration delays = {};
  cuda::Plan plan;
  cuda::Graph *graph = nullptr;
  AlignedMemory arena, scratch;
  size_t arenaBytes = 0;
  const Observer *currentObserver = nullptr;
  std::exception_ptr failure;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_CONTEXT_H
