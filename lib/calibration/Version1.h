// Reads the graph's identity in tables and checkpoints of format version 1.
// They hold a hash of the prepared graph, with the tensor names of their time.

#ifndef QOPT_LIB_CALIBRATION_VERSION1_H
#define QOPT_LIB_CALIBRATION_VERSION1_H

#include "lib/calibration/Renaming.h"

namespace qopt {

struct Version1Graph {
  std::string hash;
  Renaming names;
};

/// The ways in which version 1 may have named a prepared function. Its names
/// depended on the file's opset, so only a stored hash can tell which is right.
/// `isStored` narrows the guess, if the file is known to list every tensor.
std::vector<Version1Graph>
listVersion1Graphs(mlir::Operation *function,
                   llvm::function_ref<bool(llvm::StringRef)> isStored = {});

/// The tensor that version 1 called `name`, such as `resize_1`, if the function
/// came from an old opset. Null if there is none.
mlir::Value findVersion1Tensor(mlir::Operation *function, llvm::StringRef name);

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_VERSION1_H
