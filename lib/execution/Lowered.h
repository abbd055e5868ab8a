// A qnn model, lowered for a target and for given shapes.

#ifndef QOPT_LIB_EXECUTION_LOWERED_H
#define QOPT_LIB_EXECUTION_LOWERED_H

#include "lib/data/Tensor.h"
#include "lib/execution/Processor.h"
#include "lib/execution/Steps.h"

#include "mlir/IR/BuiltinOps.h"

namespace qopt {

enum class Target : uint8_t { OneDnn, Llvm, Cuda };

enum class Purpose : uint8_t {
  Run,
  /// The model tells the observer of each step.
  Profile,
  /// It runs too few times to repay generating kernels.
  Trial,
};

struct Machine {
  Target target = Target::OneDnn;
  /// Empty for the default.
  llvm::StringRef gpuArch = {};
  Purpose purpose = Purpose::Run;
  /// Whether the JIT may keep its code on disk.
  bool isCached = false;
  /// As the options `tiles` and `rank` of qopt-generate-gpu-kernels.
  llvm::StringRef gpuTiles = {};
  int gpuTileRank = 0;
  /// The number of the GPU that the JIT's code runs on.
  int device = 0;
};

struct Lowered {
  /// A fixed name, which cannot clash with a symbol of the host process.
  static constexpr llvm::StringLiteral kEntry = "qopt_model";

  /// As qopt-convert-to-llvm leaves it.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// With `kAnySize` where a dimension stayed open.
  std::vector<TensorSpec> inputs, outputs;
  /// For a GPU. It lives as long as the context.
  llvm::StringRef ptx;
  /// For a profile.
  std::vector<ModelStep> steps;
};

/// Asks for the model's dynamic dimensions to stay open, as far as they can.
struct OpenShapes {
  /// For ranges: the smallest shape of each input, which the given one then
  /// limits from above.
  std::vector<Shape> least;
};

/// Lowers a copy of `model` for `inputs`, which have static shapes. With `open`
/// they are only an example.
mlir::FailureOr<Lowered>
lowerModel(mlir::ModuleOp model, llvm::ArrayRef<TensorSpec> inputs,
           Machine machine, const Processor &processor,
           const std::optional<OpenShapes> &open = std::nullopt);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_LOWERED_H
