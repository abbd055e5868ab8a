// Passes that the CPU and GPU lowerings share.

#ifndef QOPT_PASSES_CODEGEN_PASSES_H
#define QOPT_PASSES_CODEGEN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/codegen/Passes.h.inc"

/// What `qopt-approximate-math` does, within one op.
mlir::LogicalResult approximateMath(mlir::Operation *root);

#define GEN_PASS_REGISTRATION
#include "passes/codegen/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_PASSES_H
