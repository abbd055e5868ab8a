// The named pipelines, and the registration that every tool shares.

#ifndef QOPT_PASSES_PIPELINES_H
#define QOPT_PASSES_PIPELINES_H

#include "passes/cpu/Passes.h"
#include "passes/gpu/Passes.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Passes.h"

namespace qopt {

/// qopt-prepare: from an imported float graph to one that can be calibrated.
/// `ownsData` is as in qopt-fuse-constant.
void buildPreparePipeline(mlir::OpPassManager &pm,
                          const ConfigOptions &config = {},
                          bool ownsData = false);
/// qopt-int8: from a prepared, calibrated graph to an integer one.
void buildInt8Pipeline(mlir::OpPassManager &pm, llvm::StringRef table = "",
                       const ConfigOptions &config = {});
/// Its two halves. The first leaves a float graph with the same results.
void buildBalancing(mlir::OpPassManager &pm);
void buildRounding(mlir::OpPassManager &pm);
/// What rounding does once the types are chosen.
void buildScaleChanges(mlir::OpPassManager &pm);
/// qopt-to-qdq: from any qnn graph to one that `exportOnnx` takes.
void buildQdqPipeline(mlir::OpPassManager &pm);
/// Its first part, which changes the numbers but no layout.
void buildQdqRounding(mlir::OpPassManager &pm);
/// Whatever a graph may still need before it can be lowered well. Its shapes
/// may be dynamic.
void buildLoweringPreparation(mlir::OpPassManager &pm);
/// The same, but the constants of float ops stay quantized if they came so.
void buildSavingPreparation(mlir::OpPassManager &pm);
/// That preparation, and qopt-open-shapes with these options.
void buildOpenPreparation(mlir::OpPassManager &pm,
                          llvm::ArrayRef<std::string> shapes,
                          llvm::ArrayRef<std::string> least);
/// qopt-to-onednn and qopt-to-llvm: from any qnn graph of static shapes to the
/// LLVM dialect.
void buildCpuPipeline(mlir::OpPassManager &pm, const CpuOptions &options);
/// qopt-to-nvvm: from any qnn graph of static shapes to GPU kernels.
void buildGpuPipeline(mlir::OpPassManager &pm, llvm::StringRef arch);

/// Registers qopt's passes and pipelines.
void registerPasses();
/// Registers the dialects that models are written in, and kernel.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace qopt

#endif // QOPT_PASSES_PIPELINES_H
