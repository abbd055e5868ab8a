// The passes that turn a calibrated float graph into an integer one.

#ifndef QOPT_PASSES_QUANTIZE_PASSES_H
#define QOPT_PASSES_QUANTIZE_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/quantize/Passes.h.inc"

/// What qopt-apply-table does. An empty path does nothing.
mlir::LogicalResult applyTable(mlir::ModuleOp module, llvm::StringRef path);
/// What qopt-smooth-channels does.
void smoothChannels(mlir::func::FuncOp function);
/// The first half of qopt-quantize: adds the integer ops, and leaves the float
/// ones that they replace. Returns the integers for each float result that has
/// them.
mlir::FailureOr<llvm::DenseMap<mlir::Value, mlir::Value>>
quantizeBeside(mlir::Block &body);

#define GEN_PASS_REGISTRATION
#include "passes/quantize/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_PASSES_H
