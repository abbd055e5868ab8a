#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/export/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SQUEEZEWEIGHTSPASS
#include "passes/export/Passes.h.inc"

namespace {

/// Gives `input` leading axes of size 1, up to `rank`.
Value extendRank(OpBuilder &b, Location loc, Value input, int64_t rank) {
  RankedTensorType type = qnn::getTensorType(input);
  if (type.getRank() == rank)
    return input;
  qnn::Shape ones(rank - type.getRank(), 1), shape = ones;
  llvm::append_range(shape, type.getShape());
  if (type.getNumDynamicDims() <= 1)
    return qnn::createReshape(b, loc, input, shape);
  Value sizes =
      qnn::createConcat(b, loc,
                        {qnn::createConstant(b, loc, b.getI64TensorAttr(ones)),
                         qnn::createWithElementType<qnn::ShapeOfOp>(
                             b, loc, b.getI64Type(), input)},
                        0);
  return qnn::DynamicReshapeOp::create(b, loc, type.clone(shape), input, sizes,
                                       /*allow_zero=*/true);
}

/// matmul(x, w of 1 x ... x K x N) -> dense(x, w of N x K)
struct SqueezeToDense final : OpRewritePattern<qnn::MatMulOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(qnn::MatMulOp op,
                                PatternRewriter &rewriter) const override {
    RankedTensorType type = op.getRhs().getType();
    if (!qnn::isQuantized(type) || !qnn::hasFilters(op))
      return rewriter.notifyMatchFailure(op, "it has no one quantized matrix");
    qnn::QuantParams params = qnn::QuantParams::of(type);
    if (params.axis)
      params.axis = 1;
    ArrayRef<int64_t> shape = type.getShape().take_back(2);
    ElementsAttr stored = qnn::getConstant(op.getRhs());
    Location loc = op.getLoc();
    Value matrix = qnn::ConstantOp::create(
        rewriter, loc,
        RankedTensorType::get(shape, params.toType(getContext())),
        qnn::retypeElements(
            stored, RankedTensorType::get(shape, stored.getElementType())));
    Value input =
        extendRank(rewriter, loc, op.getLhs(), op.getType().getRank());
    auto dense = qnn::DenseOp::create(
        rewriter, loc, op.getType(), input,
        qnn::createTranspose(rewriter, loc, matrix, {1, 0}), /*bias=*/nullptr);
    dense->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    rewriter.replaceOp(op, dense);
    return success();
  }
};

struct SqueezeWeightsPass final
    : impl::SqueezeWeightsPassBase<SqueezeWeightsPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<SqueezeToDense>(&getContext());
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace qopt
