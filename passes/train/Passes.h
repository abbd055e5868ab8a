// The passes that simulate quantization, and let a simulation learn.

#ifndef QOPT_PASSES_TRAIN_PASSES_H
#define QOPT_PASSES_TRAIN_PASSES_H

#include "passes/train/Finetuning.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/train/Passes.h.inc"

/// Starts the name of the result that holds an observer's new value.
constexpr llvm::StringLiteral kNextPrefix = "next/";

/// What qopt-fix-variables does.
void fixVariables(mlir::Operation *root);
/// What qopt-expose-variables does. Arguments and results are added in the
/// order of the variables.
void exposeVariables(mlir::func::FuncOp function, unsigned delay = 0);

/// What to do where a gradient meets an op that has no rule.
enum class WithoutRule : uint8_t { Fail, WarnAndStop };

/// Builds, before the terminator, the gradient at each of `wrt` of the sum of
/// all `result * seed`. `seeds` has an entry for each result, which may be
/// null.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
buildGradients(mlir::func::FuncOp function, llvm::ArrayRef<mlir::Value> seeds,
               llvm::ArrayRef<mlir::Value> wrt, WithoutRule withoutRule);

#define GEN_PASS_REGISTRATION
#include "passes/train/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_TRAIN_PASSES_H
