// Decodes ONNX tensors. Only for the files that call libonnx.

#ifndef QOPT_LIB_ONNX_TENSORS_H
#define QOPT_LIB_ONNX_TENSORS_H

#include "mlir/IR/BuiltinAttributes.h"

#include <onnx/onnx_pb.h>
#include <stdexcept>

namespace qopt::onnxio {

/// Bad input. Thrown, since libonnx throws too; `readGraph` catches both.
struct ModelError : std::runtime_error {
  explicit ModelError(const llvm::Twine &message)
      : std::runtime_error(message.str()) {}
};

/// What becomes of a finite double that f32 cannot hold.
enum class Narrowing : char {
  /// It stays finite, and a scalar stays other than 0. Masks and epsilons rely
  /// on that.
  Saturates,
  /// As in a Cast.
  Rounds
};

/// Floats of every width become f32. External data lies beside `modelPath`.
mlir::ElementsAttr readTensor(const onnx::TensorProto &tensor,
                              llvm::StringRef modelPath,
                              mlir::MLIRContext *context,
                              Narrowing narrowing = Narrowing::Saturates);

/// The same for raw, typed and external data.
uint64_t hashTensorData(const onnx::TensorProto &tensor,
                        llvm::StringRef modelPath);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_TENSORS_H
