#include "passes/quantize/Attention.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Softmax.h"
#include "passes/quantize/Plan.h"

using namespace mlir;

namespace qopt {

static void deferDivision(qnn::SoftmaxOp softmax, qnn::MatMulOp product) {
  OpBuilder b(softmax);
  Location loc = softmax.getLoc();
  qnn::UndividedSoftmax parts =
      qnn::createUndividedSoftmax(b, loc, softmax.getInput());
  qnn::setCalibratedRange(parts.weights, {0, 1});
  bool isGuarded = product.getLhs() != softmax;
  product.getLhsMutable().assign(parts.weights);
  Value result =
      qnn::changeResultType(b, product, product.getType(), [&](Value sum) {
        Value mean =
            qnn::DivOp::create(b, loc, sum.getType(), sum, parts.total);
        // A row of NaN has a total of NaN.
        return isGuarded ? qnn::createNanGuard(b, loc, mean) : mean;
      });
  Attribute recipe = product->getDiscardableAttr(qnn::kRecipeAttr);
  qnn::moveIdentity(product, result);
  if (recipe)
    product->setDiscardableAttr(qnn::kRecipeAttr, recipe);
}

void deferSoftmaxDivisions(Block &body) {
  QuantizationPlan plan(body);
  for (qnn::MatMulOp product : llvm::to_vector(body.getOps<qnn::MatMulOp>())) {
    Value weights = product.getLhs(), guarded = qnn::matchNanGuard(weights);
    auto softmax =
        (guarded ? guarded : weights).getDefiningOp<qnn::SoftmaxOp>();
    if (softmax && weights.hasOneUse() && !softmax->hasAttr(qnn::kRecipeAttr) &&
        !weights.getDefiningOp()->hasAttr(qnn::kRecipeAttr) &&
        plan.getFloatReason(product).empty() &&
        softmax.getAxisAttr().getInt() == softmax.getType().getRank() - 1)
      deferDivision(softmax, product);
  }
  qnn::eraseDeadOps(body);
}

} // namespace qopt
