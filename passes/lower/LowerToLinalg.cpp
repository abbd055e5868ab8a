#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/FormatVersion.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_LOWERTOLINALGPASS
#include "passes/lower/Passes.h.inc"

namespace {
LogicalResult checkShapes(Operation *op) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    ArrayRef<int64_t> shape = qnn::getTensorType(value).getShape();
    if (!kernel::findSizes(value))
      return op->emitOpError()
             << "has the dynamic shape " << qnn::formatShape(shape)
             << "; lowering needs static shapes, or qopt-open-shapes";
  }
  return success();
}

LogicalResult checkScales(Operation *op) {
  if (op->getNumResults() == 0 || !qnn::isQuantized(op->getResult(0).getType()))
    return success();
  qnn::QuantizationRule rule = qnn::getQuantizationRule(op);
  auto contraction = dyn_cast<qnn::ContractionOpInterface>(op);
  if ((contraction &&
       (contraction.getBias() || !qnn::returnsAccumulator(contraction))) ||
      (rule == qnn::QuantizationRule::AlignsInputs &&
       !qnn::hasAlignedScales(op)))
    return op->emitOpError(
        "changes scale implicitly; run qopt-insert-requantize");

  // With a dynamic length, nothing earlier could rule this out.
  if (contraction && !qnn::getConstant(contraction.getWeights()) &&
      contraction.getReductionSize() > qnn::kMaxInt8Products)
    return op->emitOpError("sums too many products for 32 bits");

  return success();
}

LogicalResult checkLowerable(Operation *op) {
  if (auto search = dyn_cast<qnn::SearchOpInterface>(op);
      op->hasTrait<qnn::ControlsFlow>() || (search && !search.getPadded()))
    return op->emitOpError("needs the graph to run in stages, which "
                           "qopt-run and qopt-compile see to");
  if (auto recurrent = dyn_cast<qnn::RecurrentOp>(op);
      recurrent && !qnn::getConstant(recurrent.getWeights()))
    return op->emitOpError("needs constant weights");
  if (auto sized = dyn_cast<qnn::SizedOpInterface>(op);
      sized && !op->hasAttr(qnn::kSizesAttr) &&
      !op->hasAttr(qnn::kAmountsAttr) &&
      !llvm::all_of(sized.getSizeOperands(), qnn::isKnown))
    return op->emitOpError("needs sizes that follow from constants and shapes");
  return success(succeeded(checkShapes(op)) && succeeded(checkScales(op)));
}

/// The length of these sums may have been dynamic until now.
LogicalResult checkSums(ModuleOp module, AnalysisManager analyses) {
  WalkResult checked = module.walk([&](Operation *op) -> WalkResult {
    if (!qnn::RangeAnalysis::appliesTo(op))
      return success();
    if (!qnn::hasRoomForInnerSums(op))
      return op->emitOpError("has a window whose sum may overflow 32 bits");
    if (!isa<qnn::ReduceSumOp>(op))
      return success();
    const auto &ranges = analyses.getAnalysis<qnn::RangeAnalysis>();
    if (!ranges.prove(op).fits(op->getResult(0).getType()))
      return op->emitOpError("sums too many values for 32 bits");
    return success();
  });
  return failure(checked.wasInterrupted());
}

struct LowerObserve final : OpConversionPattern<qnn::ObserveOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(qnn::ObserveOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!kernel::isEmpty(op.getInput()))
      kernel::ObserveOp::create(rewriter, op.getLoc(), adaptor.getInput(),
                                op.getIndex());
    rewriter.eraseOp(op);
    return success();
  }
};

Value lowerRequire(lower::Builder &b, qnn::RequireOp op, ValueRange operands) {
  cf::AssertOp::create(b,
                       tensor::ExtractOp::create(b, operands[1], ValueRange()),
                       op.getMessage());
  return operands[0];
}

struct LowerToLinalgPass final
    : impl::LowerToLinalgPassBase<LowerToLinalgPass> {
  void runOnOperation() override {
    WalkResult checked = getOperation().walk([](Operation *op) -> WalkResult {
      return isa_and_present<qnn::QnnDialect>(op->getDialect())
                 ? checkLowerable(op)
                 : success();
    });
    if (checked.wasInterrupted() ||
        failed(checkSums(getOperation(), getAnalysisManager())))
      return signalPassFailure();

    lower::annotateRescales(getOperation(), getAnalysisManager());
    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion([](RankedTensorType type) -> Type {
      return type.clone(qnn::getStorageType(type));
    });

    ConversionTarget target(getContext());
    target.addIllegalDialect<qnn::QnnDialect>();
    target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp op) {
      return converter.isSignatureLegal(op.getFunctionType());
    });
    target.markUnknownOpDynamicallyLegal(
        [&](Operation *op) { return converter.isLegal(op); });

    RewritePatternSet patterns(&getContext());
    lower::populateAttentionPatterns(converter, patterns);
    lower::populateBlockPatterns(converter, patterns);
    lower::populateContractionPatterns(converter, patterns);
    lower::populateElementwisePatterns(converter, patterns);
    lower::populateFixedPointPatterns(converter, patterns);
    lower::populateGatherPatterns(converter, patterns);
    lower::populateMovementPatterns(converter, patterns);
    lower::populateNormalizationPatterns(converter, patterns);
    lower::populatePoolPatterns(converter, patterns);
    lower::populateReductionPatterns(converter, patterns);
    lower::populateResizePatterns(converter, patterns);
    lower::populateRandomPatterns(converter, patterns);
    lower::populateRecurrentPatterns(converter, patterns);
    lower::populateSamplingPatterns(converter, patterns);
    lower::populateScatterPatterns(converter, patterns);
    lower::populateSearchPatterns(converter, patterns);
    lower::populateSortPatterns(converter, patterns);
    lower::addLowerings(converter, patterns, lowerRequire);
    patterns.add<LowerObserve>(converter, &getContext());
    populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                   converter);
    populateReturnOpTypeConversionPattern(patterns, converter);
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      return signalPassFailure();
    // Tools without the dialect could not parse it.
    getOperation()->removeAttr(qnn::kFormatVersionAttr);
  }
};
} // namespace
} // namespace qopt
