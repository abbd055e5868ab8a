// What the runtime asks of a library of kernels.

#ifndef QOPT_LIB_RUNTIME_KERNEL_H
#define QOPT_LIB_RUNTIME_KERNEL_H

#include "lib/runtime/Memory.h"

#include <map>
#include <new>
#include <string>

namespace qopt::runtime {

/// A layer with everything prepared but the addresses of its buffers. It
/// belongs to one context.
class Kernel {
public:
  virtual ~Kernel() = default;
  virtual size_t getScratchBytes() const = 0;
  /// For a kernel with open sizes, before each run: the shapes of its input and
  /// its output. Returns whether they are new.
  virtual bool setShapes(const int64_t * /*shapes*/) { return false; }
  virtual void run(void *const *buffers, void *scratch) = 0;
  virtual std::string getImplementation() const = 0;
  /// Why this kernel is slower than usual, or nothing.
  virtual std::string getSlowReason() const = 0;
  /// False if it shares out its work through `runParallel` alone.
  virtual bool hasOwnThreading() const { return true; }
};

/// One layer's weights as its kernels read them, shared by a model's contexts.
/// The best layout can depend on the number of threads.
class PackedWeights {
public:
  /// Calls `pack` with new memory, unless `layout` has been packed before.
  template <typename Pack>
  void *get(const std::string &layout, size_t bytes, Pack pack) {
    AlignedMemory &kept = layouts[layout];
    if (!kept) {
      AlignedMemory memory = allocateAligned(bytes);
      if (!memory)
        throw std::bad_alloc();
      pack(memory.get());
      kept = std::move(memory);
    }
    return kept.get();
  }

private:
  std::map<std::string, AlignedMemory> layouts;
};

/// These outlive the kernel.
struct ConvConstants {
  const void *weights;
  const float *scales, *bias;
  PackedWeights &packed;
  ConvExtension extension = {};
  Task finish = nullptr;
};

/// These throw on failure. Kernels are made for the current number of threads.
struct Backend {
  /// A backend is loaded only by the runtime of the same release.
  const char *release;
  std::unique_ptr<Kernel> (*createConv)(const ConvDescriptor &,
                                        const ConvConstants &);
  std::unique_ptr<Kernel> (*createMatMul)(const MatMulDescriptor &);
};

// NOLINTNEXTLINE(readability-identifier-naming): found with dlsym.
extern "C" const Backend qopt_onednn_backend;

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_KERNEL_H
