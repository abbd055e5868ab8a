#include "passes/gpu/Kernel.h"
#include "passes/gpu/Passes.h"
#include "passes/gpu/Ptx.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CONVERTTONVVMPASS
#include "passes/gpu/Passes.h.inc"

namespace {
/// The period of the widest swizzle.
constexpr uint64_t kSharedAlignment = 1024;

/// The launch passes the map's bytes, and TMA reads them where they are.
void passTensorMap(LLVM::LLVMFuncOp function) {
  constexpr int64_t kBytes = 128, kAlignment = 64;
  auto index = dyn_cast_if_present<IntegerAttr>(
      function->removeAttr(simt::kTensorMapAttr));
  if (!index)
    return;
  mlir::Builder b(function);
  auto set = [&](StringRef name, Attribute value) {
    function.setArgAttr(index.getInt(), name, value);
  };
  set(LLVM::LLVMDialect::getByValAttrName(),
      TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), kBytes)));
  set(LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(kAlignment));
  set(NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr());
}

LogicalResult convertKernels(gpu::GPUModuleOp module) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useBarePtrCallConv = true;
  LLVMTypeConverter converter(context, options);
  configureGpuToNVVMTypeConverter(converter);
  converter.addConversion([&](nvgpu::DeviceAsyncTokenType) -> Type {
    return IntegerType::get(context, 32);
  });

  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateNVGPUToNVVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(
      converter, patterns, /*reassociateFPReductions=*/false,
      /*force32BitVectorIndices=*/false, /*useVectorAlignment=*/true);
  // Below the others, as these would also turn math into calls to libdevice.
  populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
  target.addDynamicallyLegalDialect<LLVM::LLVMDialect>(
      [](Operation *op) { return !simt::lacksPtx(op); });
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  // Some of NVVM's ops have no intrinsic, and become inline PTX.
  RewritePatternSet inlined(context);
  populateNVVMToLLVMConversionPatterns(inlined);
  walkAndApplyPatterns(module, std::move(inlined));

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  // Upstream declares dynamic shared memory as if it were a static byte.
  for (auto shared : module.getOps<LLVM::GlobalOp>()) {
    shared.setLinkage(LLVM::Linkage::External);
    shared.setAlignment(kSharedAlignment);
  }
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    passTensorMap(function);
    if (function.isExternal())
      return emitError(function.getLoc())
             << "a GPU kernel cannot call '" << function.getName() << "'";
  }
  return success();
}

struct ConvertToNvvmPass final
    : impl::ConvertToNvvmPassBase<ConvertToNvvmPass> {
  void runOnOperation() override {
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>())
      if (failed(convertKernels(module)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
