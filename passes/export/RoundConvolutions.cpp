#include "dialects/qnn/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/export/Passes.h"
#include "passes/quantize/Weights.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_ROUNDCONVOLUTIONSPASS
#include "passes/export/Passes.h.inc"

namespace {

template <typename... Ops>
Value getOnlyUser(Value value) {
  return value && value.hasOneUse() && isa<Ops...>(*value.user_begin())
             ? value.user_begin()->getResult(0)
             : nullptr;
}

void roundResult(qnn::ConvOp conv) {
  if (!qnn::isQuantized(conv.getType()) ||
      !qnn::QuantParams::of(conv.getResult()).isAccumulator())
    return;
  qnn::QuantParams input = qnn::QuantParams::of(conv.getInput());
  qnn::AddOp biasAdd = qnn::findBiasAdd(conv);
  Value sum = biasAdd ? biasAdd.getResult() : conv.getResult();
  Value rounded = getOnlyUser<qnn::RequantizeOp>(sum);
  if (input.isSymmetric() ||
      (rounded && qnn::QuantParams::of(rounded).width <= 8))
    return;
  Value clipped = getOnlyUser<qnn::ReluOp, qnn::ClipOp>(
      getOnlyUser<qnn::DequantizeOp>(sum));
  std::optional<qnn::RealRange> range =
      qnn::getCalibratedRange(clipped ? clipped : sum);
  if (!range || !range->isFinite())
    return;

  OpBuilder b(conv.getContext());
  b.setInsertionPointAfterValue(sum);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(sum.getUses()));
  rounded = qnn::convertElements(
      b, conv.getLoc(), sum,
      chooseActivationParams(*range, Scheme::Affine).toType(b.getContext()));
  for (OpOperand *use : uses)
    use->set(isa<qnn::DequantizeOp, qnn::RequantizeOp>(use->getOwner())
                 ? rounded
                 : qnn::convertElements(b, conv.getLoc(), rounded,
                                        getElementTypeOrSelf(sum)));
}

struct RoundConvolutionsPass final
    : impl::RoundConvolutionsPassBase<RoundConvolutionsPass> {
  void runOnOperation() override { getOperation().walk(roundResult); }
};

} // namespace
} // namespace qopt
