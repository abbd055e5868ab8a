// Writes a qnn model as standard ONNX, with its quantization as QDQ.

#ifndef QOPT_LIB_ONNX_EXPORT_H
#define QOPT_LIB_ONNX_EXPORT_H

#include "lib/onnx/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt {

constexpr llvm::StringLiteral kNoIntegerOnlyOnnx =
    "ONNX cannot hold integer-only arithmetic; save the model as .mlirbc";

/// `function` has been through qopt-to-qdq, and its arguments and results get
/// the given names. The graph shares its weights. Fails with a diagnostic.
mlir::FailureOr<onnxio::Graph> exportOnnx(mlir::func::FuncOp function,
                                          llvm::ArrayRef<std::string> inputs,
                                          llvm::ArrayRef<std::string> outputs);

} // namespace qopt

#endif // QOPT_LIB_ONNX_EXPORT_H
