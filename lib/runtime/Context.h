// The state of one loaded function: its kernels and their scratch memory.

#ifndef QOPT_LIB_RUNTIME_CONTEXT_H
#define QOPT_LIB_RUNTIME_CONTEXT_H

#include "lib/runtime/Abi.h"

#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace qopt::runtime {

struct FreeDeleter {
  void operator()(void *memory) const { std::free(memory); }
};
using AlignedMemory = std::unique_ptr<void, FreeDeleter>;
/// Null if there is not enough memory.
AlignedMemory allocateAligned(size_t bytes);

/// A layer with everything prepared but the addresses of its buffers.
class Kernel {
public:
  virtual ~Kernel() = default;
  virtual size_t getScratchBytes() const = 0;
  virtual void run(void *const *buffers, void *scratch) = 0;
  /// Why this kernel is slower than usual, or nothing.
  virtual std::string getSlowReason() const = 0;
};

using Observer =
    std::function<void(int64_t index, const float *data, int64_t count)>;

class Context {
public:
  /// Calls `create`, and keeps its kernel or its exception's message.
  void addKernel(const std::function<std::unique_ptr<Kernel>()> &create);
  /// To be called once all kernels are added.
  void allocateScratch();
  void runKernel(int64_t index, void *const *buffers);

  void fail(const char *message) {
    if (error.empty())
      error = message;
  }
  /// The first failure, or nothing.
  const std::string &getError() const { return error; }
  std::vector<std::string> getSlowReasons() const;

  Observer observer;

private:
  std::vector<std::unique_ptr<Kernel>> kernels;
  AlignedMemory scratch;
  std::string error;
};

/// For kernels created and run from the calling thread.
void setNumThreads(int count);
int getNumThreads();

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_CONTEXT_H
