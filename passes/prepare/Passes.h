// Rewrites of float graphs that make them ready to quantize.

#ifndef QOPT_PASSES_PREPARE_PASSES_H
#define QOPT_PASSES_PREPARE_PASSES_H

#include "dialects/qnn/Recipe.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

enum class QuantizedConstants : uint8_t { Auto, Keep, Fold };

#define GEN_PASS_DECL
#include "passes/prepare/Passes.h.inc"

/// All options of qopt-configure.
struct ConfigOptions : ConfigurePassOptions {
  qnn::RecipeOptions keys;
};
std::unique_ptr<mlir::Pass> createConfigurePass(const ConfigOptions &options);

/// What qopt-fuse-constant{quantized=fold} does, whose dependent dialects must
/// be loaded.
mlir::LogicalResult fuseConstants(mlir::func::FuncOp function);

#define GEN_PASS_REGISTRATION
#include "passes/prepare/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_PREPARE_PASSES_H
