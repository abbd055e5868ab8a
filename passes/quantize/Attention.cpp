#include "passes/quantize/Attention.h"

#include "dialects/qnn/Builders.h"
#include "passes/quantize/Plan.h"

using namespace mlir;

namespace qopt {

static void deferDivision(qnn::SoftmaxOp softmax, qnn::MatMulOp product) {
  OpBuilder b(softmax);
  Location loc = softmax.getLoc();
  Value scores = softmax.getInput();
  qnn::Shape axes = {softmax.getAxisAttr().getInt()};
  Value shifted =
      qnn::SubOp::create(b, loc, scores.getType(), scores,
                         qnn::create<qnn::ReduceMaxOp>(b, loc, scores, axes));
  Value weights = qnn::ExpOp::create(b, loc, shifted);
  Value total = qnn::create<qnn::ReduceSumOp>(b, loc, weights, axes);
  qnn::setCalibratedRange(weights, {0, 1});
  product.getLhsMutable().assign(weights);
  softmax.erase();
  Value result =
      qnn::changeResultType(b, product, product.getType(), [&](Value sum) {
        return qnn::DivOp::create(b, loc, sum.getType(), sum, total);
      });
  Attribute recipe = product->getDiscardableAttr(qnn::kRecipeAttr);
  qnn::moveIdentity(product, result);
  if (recipe)
    product->setDiscardableAttr(qnn::kRecipeAttr, recipe);
}

void deferSoftmaxDivisions(Block &body) {
  QuantizationPlan plan(body);
  for (qnn::MatMulOp product : llvm::to_vector(body.getOps<qnn::MatMulOp>())) {
    auto softmax = product.getLhs().getDefiningOp<qnn::SoftmaxOp>();
    if (softmax && softmax->hasOneUse() &&
        !softmax->hasAttr(qnn::kRecipeAttr) &&
        plan.getFloatReason(product).empty() &&
        softmax.getAxisAttr().getInt() == softmax.getType().getRank() - 1)
      deferDivision(softmax, product);
  }
}

} // namespace qopt
