#include "dialects/kernel/KernelOps.h"
#include "passes/lower/ExpandPostOps.h"
#include "passes/lower/LinalgBuilders.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPANDSCALARSPASS
#include "passes/lower/Passes.h.inc"

namespace {
using lower::Builder;

/// The nearest float on the side of zero, so that the bound converts back.
Value buildBound(Builder &b, int64_t bound) {
  APFloat value(APFloat::IEEEsingle());
  value.convertFromAPInt(APInt(64, bound, /*isSigned=*/true), /*IsSigned=*/true,
                         APFloat::rmTowardZero);
  return arith::ConstantOp::create(b, b.getFloatAttr(b.getF32Type(), value));
}

template <typename Op>
Value roundAndSaturate(Builder &b, Op op, Value real) {
  Value shifted = arith::AddFOp::create(
      b, math::RoundEvenOp::create(b, real),
      arith::SIToFPOp::create(b, b.getF32Type(), op.getZeroPoint()));
  // Compare and select is one instruction on x86, and sends NaN to the minimum.
  auto limit = [&](arith::CmpFPredicate inside, int64_t bound) {
    Value constant = buildBound(b, bound);
    shifted = arith::SelectOp::create(
        b, arith::CmpFOp::create(b, inside, shifted, constant), shifted,
        constant);
  };
  limit(arith::CmpFPredicate::OGT, op.getMin());
  limit(arith::CmpFPredicate::OLT, op.getMax());
  Value stored = arith::FPToSIOp::create(b, b.getI32Type(), shifted);
  if (op.getType() == stored.getType())
    return stored;
  return arith::TruncIOp::create(b, op.getType(), stored);
}

template <typename Op>
Value scale(Builder &b, Op op, Value zeroPoint, Value factor) {
  Value centred =
      lower::buildWidened(b, op.getInput(), op.getIsUnsigned(), zeroPoint);
  return arith::MulFOp::create(
      b, arith::SIToFPOp::create(b, b.getF32Type(), centred), factor);
}

bool roundsInEpilogue(Operation *op) {
  return isa<kernel::LayerOpInterface>(op->getParentOp()) &&
         op->getResult(0).getType().isInteger(8);
}

Value expand(Builder &b, kernel::QuantizeOp op) {
  if (roundsInEpilogue(op))
    return nullptr;
  return roundAndSaturate(
      b, op, arith::DivFOp::create(b, op.getInput(), op.getScale()));
}

Value expand(Builder &b, kernel::DequantizeOp op) {
  return scale(b, op, op.getZeroPoint(), op.getScale());
}

Value expand(Builder &b, kernel::RequantizeOp op) {
  Value real = scale(b, op, op.getInputZeroPoint(), op.getMultiplier());
  if (!roundsInEpilogue(op))
    return roundAndSaturate(b, op, real);
  return kernel::QuantizeOp::create(
      b, op.getType(), real, arith::ConstantOp::create(b, b.getF32FloatAttr(1)),
      op.getZeroPoint(), op.getMin(), op.getMax());
}

template <typename Op>
LogicalResult expandPattern(Op op, PatternRewriter &rewriter) {
  Builder b(op.getLoc(), rewriter);
  Value expanded = expand(b, op);
  if (!expanded)
    return rewriter.notifyMatchFailure(op, "the kernel's generator expands it");
  rewriter.replaceOp(op, expanded);
  return success();
}

void expandScalars(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  patterns.add(expandPattern<kernel::QuantizeOp>);
  patterns.add(expandPattern<kernel::DequantizeOp>);
  patterns.add(expandPattern<kernel::RequantizeOp>);
  walkAndApplyPatterns(root, std::move(patterns));
}

struct ExpandScalarsPass final
    : impl::ExpandScalarsPassBase<ExpandScalarsPass> {
  void runOnOperation() override { expandScalars(getOperation()); }
};
} // namespace

LogicalResult lower::prepareEpilogue(kernel::LayerOpInterface op) {
  if (failed(expandPostOps(op)))
    return failure();
  expandScalars(op);
  return success();
}

} // namespace qopt
