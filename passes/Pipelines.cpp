#include "passes/Pipelines.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/QnnOps.h"
#include "passes/export/Passes.h"
#include "passes/integer/Passes.h"
#include "passes/lower/Passes.h"
#include "passes/raise/Passes.h"
#include "passes/train/Passes.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace qopt {

void buildPreparePipeline(OpPassManager &pm, const ConfigOptions &config,
                          bool ownsData) {
  pm.addPass(createUnsealSourcePass());
  pm.addPass(createExpandCompositesPass());
  pm.addPass(createFreezeFakeQuantPass());
  pm.addPass(createNameTensorsPass());
  pm.addPass(createFuseQdqPass());
  pm.addPass(createUnflattenSoftmaxPass());
  pm.addPass(createLayoutPass());
  pm.addPass(createFoldBatchNormPass());
  pm.addPass(createSeparateBiasPass());
  pm.addPass(createSeparatePadPass());
  pm.addPass(createConfigurePass(config));
  pm.addPass(createSliceChannelPass());
  pm.addPass(createCanonicalizerPass());
  // Last, so that all the changes to a weight are computed in one go.
  pm.addPass(createFuseConstantPass({QuantizedConstants::Auto, ownsData}));
  pm.addPass(createCSEPass());
  pm.addPass(createSealSourcePass());
}

void buildInt8Pipeline(OpPassManager &pm, StringRef table,
                       const ConfigOptions &config) {
  pm.addPass(createConfigurePass(config));
  pm.addPass(createApplyTablePass({table.str()}));
  buildBalancing(pm);
  buildRounding(pm);
}

void buildBalancing(OpPassManager &pm) {
  pm.addPass(createChooseSlicesPass());
  pm.addPass(createEqualizePass());
  pm.addPass(createSmoothChannelsPass());
}

void buildRounding(OpPassManager &pm) {
  QuantizePassOptions options;
  options.smoothed = true;
  pm.addPass(createQuantizeBlocksPass());
  pm.addPass(createQuantizePass(options));
  buildScaleChanges(pm);
}

void buildScaleChanges(OpPassManager &pm) {
  pm.addPass(createQuantizePortsPass());
  pm.addPass(createInsertRequantizePass());
  pm.addPass(createSplitReductionsPass());
  // Requantizing saturates anyway, so tight clips would only cost time.
  pm.addPass(createInsertClipPass({/*overflowOnly=*/true}));
  pm.addPass(createIntegerOnlyPass({/*ifConfigured=*/true}));
}

void buildQdqRounding(OpPassManager &pm) {
  pm.addPass(createExpandCompositesPass());
  pm.addPass(createFreezeFakeQuantPass());
  pm.addPass(createExpandWordsPass());
  pm.addPass(createFuseQdqPass());
  pm.addPass(createInsertRequantizePass());
  pm.addPass(createRoundConvolutionsPass());
  // Fewer sums can overflow now.
  pm.addPass(createInsertClipPass({/*overflowOnly=*/true}));
}

void buildQdqPipeline(OpPassManager &pm) {
  buildQdqRounding(pm);
  pm.addPass(createSqueezeWeightsPass());
  pm.addPass(createMergeBiasPass());
  pm.addPass(createMergePadPass());
  pm.addPass(createLayoutPass({/*channelsFirst=*/true}));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createFuseConstantPass({QuantizedConstants::Keep}));
}

static void buildFusion(OpPassManager &pm, QuantizedConstants quantized) {
  pm.addPass(createExpandCompositesPass());
  pm.addPass(createFixVariablesPass());
  pm.addPass(createFuseQdqPass());
  pm.addPass(createInsertRequantizePass());
  pm.addPass(createUnflattenSoftmaxPass());
  pm.addPass(createLayoutPass());
  pm.addPass(createFoldBatchNormPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createFuseConstantPass({quantized}));
}

void buildSavingPreparation(OpPassManager &pm) {
  buildFusion(pm, QuantizedConstants::Keep);
}

void buildLoweringPreparation(OpPassManager &pm) {
  buildFusion(pm, QuantizedConstants::Fold);
}

void buildOpenPreparation(OpPassManager &pm, ArrayRef<std::string> shapes,
                          ArrayRef<std::string> least) {
  // What the first run finds to be static lets more be folded.
  for (bool annotates : {false, true}) {
    buildLoweringPreparation(pm);
    pm.addPass(createOpenShapesPass(
        {llvm::to_vector(shapes), llvm::to_vector(least), annotates}));
  }
}

void buildCpuPipeline(OpPassManager &pm, const CpuOptions &options) {
  buildLoweringPreparation(pm);
  buildCpuLowering(pm, options);
}

void buildGpuPipeline(OpPassManager &pm, StringRef arch) {
  buildLoweringPreparation(pm);
  GenerateGpuKernelsPassOptions options;
  options.arch = arch;
  buildGpuLowering(pm, options);
}

namespace {
struct GpuOptions : PassPipelineOptions<GpuOptions> {
  Option<std::string> arch{
      *this, "arch", llvm::cl::desc("As in qopt-generate-gpu-kernels"),
      llvm::cl::init(GenerateGpuKernelsPassOptions().arch)};
};

template <typename Derived>
struct VectorOptions : PassPipelineOptions<Derived> {
  void build(OpPassManager &pm, Generated layers) const {
    CpuOptions options{true, true, layers, {isa, amx}, arena};
    if (shapes.empty())
      return buildCpuPipeline(pm, options);
    options.isOpen = true;
    buildOpenPreparation(pm, llvm::to_vector(shapes), {});
    buildCpuLowering(pm, options);
  }

  detail::PassOptions::ListOption<std::string> shapes{
      *this, "shapes", llvm::cl::desc("As in qopt-open-shapes")};
  detail::PassOptions::Option<bool> arena{
      *this, "arena", llvm::cl::desc("As in qopt-plan-memory"),
      llvm::cl::init(true)};
  detail::PassOptions::Option<std::string> isa{
      *this, "isa", llvm::cl::desc("As in qopt-generate-cpu-kernels"),
      llvm::cl::init(GenerateCpuKernelsPassOptions().isa)};
  detail::PassOptions::Option<bool> amx{
      *this, "amx", llvm::cl::desc("As in qopt-generate-cpu-kernels")};
};

struct LlvmOptions : VectorOptions<LlvmOptions> {};

struct OneDnnOptions : VectorOptions<OneDnnOptions> {
  Option<Generated> layers{
      *this, "layers", llvm::cl::desc("As in qopt-choose-cpu-kernels"),
      llvm::cl::init(Generated::None), getGeneratedValues()};
};

template <typename Derived>
struct ConfiguredOptions : PassPipelineOptions<Derived> {
  ConfigOptions getConfig() const {
    ConfigOptions options;
    options.config = config;
    if (integerOnly)
      options.keys["integer_only"] = "true";
    return options;
  }

  detail::PassOptions::Option<std::string> config{
      *this, "config", llvm::cl::desc("As in qopt-configure")};
  detail::PassOptions::Option<bool> integerOnly{
      *this, "integer-only", llvm::cl::desc("As in qopt-configure")};
};

struct PrepareOptions : ConfiguredOptions<PrepareOptions> {
  Option<unsigned> sliceStep{*this, "slice-step",
                             llvm::cl::desc("As in qopt-configure")};
};

struct Int8Options : ConfiguredOptions<Int8Options> {
  Option<std::string> table{*this, "table",
                            llvm::cl::desc("As in qopt-quantize")};
  Option<bool> fullRangeWeights{*this, "full-range-weights",
                                llvm::cl::desc("As in qopt-configure")};
  Option<std::string> scheme{*this, "scheme",
                             llvm::cl::desc("As in qopt-configure")};
};
} // namespace

void registerPasses() {
  registerRaisePasses();
  registerPreparePasses();
  registerQuantizePasses();
  registerTrainPasses();
  registerIntegerPasses();
  registerExportPasses();
  registerLowerPasses();
  registerCpuPasses();
  registerCodegenPasses();
  registerGpuPasses();

  PassPipelineRegistration<PrepareOptions>(
      "qopt-prepare", "Makes a float graph ready to calibrate and quantize",
      [](OpPassManager &pm, const PrepareOptions &options) {
        ConfigOptions config = options.getConfig();
        if (options.sliceStep > 0)
          config.keys["slice_step"] =
              std::to_string(options.sliceStep.getValue());
        buildPreparePipeline(pm, config);
      });
  PassPipelineRegistration<Int8Options>(
      "qopt-int8", "Quantizes a prepared graph",
      [](OpPassManager &pm, const Int8Options &options) {
        ConfigOptions config = options.getConfig();
        config.keys["scheme"] = options.scheme;
        if (options.fullRangeWeights)
          config.keys["full_range_weights"] = "true";
        buildInt8Pipeline(pm, options.table, config);
      });
  PassPipelineRegistration<>(
      "qopt-to-qdq", "Gives a graph the form in which it is exported to ONNX",
      buildQdqPipeline);
  PassPipelineRegistration<>("qopt-to-linalg",
                             "Lowers qnn to upstream linalg on tensors",
                             [](OpPassManager &pm) {
                               buildLoweringPreparation(pm);
                               pm.addPass(createLowerToLinalgPass());
                               pm.addPass(createExpandScalarsPass());
                             });
  PassPipelineRegistration<OneDnnOptions>(
      "qopt-to-onednn", "Lowers qnn to oneDNN kernels and generated code",
      [](OpPassManager &pm, const OneDnnOptions &options) {
        options.build(pm, options.layers);
      });
  PassPipelineRegistration<LlvmOptions>(
      "qopt-to-llvm", "Lowers qnn to generated code only",
      [](OpPassManager &pm, const LlvmOptions &options) {
        options.build(pm, Generated::All);
      });
  PassPipelineRegistration<GpuOptions>(
      "qopt-to-nvvm", "Lowers qnn to GPU kernels and their launches",
      [](OpPassManager &pm, const GpuOptions &options) {
        buildGpuPipeline(pm, options.arch);
      });
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, kernel::KernelDialect, qnn::QnnDialect,
                  quant::QuantDialect>();
}

} // namespace qopt
