// A model's entry function, and its inputs and outputs as host tensors.

#ifndef QOPT_LIB_EXECUTION_SIGNATURE_H
#define QOPT_LIB_EXECUTION_SIGNATURE_H

#include "lib/data/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace qopt {

/// Checks that `module` is one function of qnn ops, on tensors that the host
/// can hold, with distinct names. The functions below need that.
mlir::LogicalResult verifyModel(mlir::ModuleOp module);

mlir::func::FuncOp getEntry(mlir::ModuleOp model);

/// Unnamed ones are `input`, `input_1`, ... and `output`, `output_1`, ...
/// Quantized tensors appear as their stored integers.
std::vector<TensorSpec> getInputSpecs(mlir::func::FuncOp entry);
std::vector<TensorSpec> getOutputSpecs(mlir::func::FuncOp entry);

/// A copy of `model` with the static shapes of `inputs`, or null after an
/// error.
mlir::OwningOpRef<mlir::ModuleOp>
cloneWithShapes(mlir::ModuleOp model, llvm::ArrayRef<TensorSpec> inputs);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_SIGNATURE_H
