// What all the contexts of a compiled function share.

#ifndef QOPT_LIB_RUNTIME_MODEL_H
#define QOPT_LIB_RUNTIME_MODEL_H

#include "lib/runtime/cuda/Graph.h"

#include <mutex>

namespace qopt::runtime {

struct Model {
  Program program = {};
  /// Null if all shapes are fixed.
  const SizeTable *sizes = nullptr;
  /// Null if the program needs no oneDNN.
  const Backend *backend = nullptr;
  /// Keeps the program's code and constants in memory.
  std::shared_ptr<void> owner;
  /// Whether the constants are pages of a file, which come back when needed.
  bool isMapped = false;

  /// Held while a context is prepared.
  std::mutex mutex;
  /// By the number of their kernel.
  std::map<size_t, PackedWeights> packedWeights;
  /// By the number of their GPU.
  std::map<int, std::shared_ptr<cuda::Residents>> onDevice;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_MODEL_H
