#include "dialects/qnn/Builders.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Sums.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INSERTREQUANTIZEPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::getTensorType;
using qnn::QuantParams;

void mergeWithDequantize(OpBuilder &b, qnn::QuantizeOp op) {
  auto dequantize = op.getInput().getDefiningOp<qnn::DequantizeOp>();
  if (!dequantize || !dequantize->hasOneUse())
    return;
  std::optional<int64_t> from = QuantParams::of(dequantize.getInput()).axis;
  std::optional<int64_t> to = QuantParams::of(op.getResult()).axis;
  if (from && to && *from != *to)
    return;
  b.setInsertionPoint(op);
  Value merged = b.createOrFold<qnn::RequantizeOp>(op.getLoc(), op.getType(),
                                                   dequantize.getInput());
  if (merged != dequantize.getInput())
    merged.getDefiningOp()->setDiscardableAttrs(
        op->getDiscardableAttrDictionary());
  op.replaceAllUsesWith(merged);
  op.erase();
  dequantize.erase();
}

/// Makes `op` compute in `params`, and requantizes to its old result type.
void computeIn(OpBuilder &b, Operation *op, const QuantParams &params) {
  RankedTensorType type = getTensorType(op->getResult(0));
  qnn::changeResultType(b, op, type.clone(params.toType(b.getContext())),
                        [&](Value result) {
                          return qnn::convertElements(b, op->getLoc(), result,
                                                      type.getElementType());
                        });
}

/// `params` of a tensor of `rank` for a broadcast operand, if it has the axis.
std::optional<QuantParams> fitTo(QuantParams params, int64_t rank,
                                 Value operand) {
  if (!params.axis)
    return params;
  RankedTensorType type = getTensorType(operand);
  int64_t axis = *params.axis - rank + type.getRank();
  if (axis < 0 ||
      type.getDimSize(axis) != static_cast<int64_t>(params.getNumChannels()) ||
      QuantParams::of(type).axis.value_or(axis) != axis)
    return std::nullopt;
  params.axis = axis;
  return params;
}

QuantParams chooseCommonParams(Operation *op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  RankedTensorType lhs = getTensorType(op->getOperand(0));
  RankedTensorType rhs = getTensorType(op->getOperand(1));
  QuantParams result = QuantParams::of(type), common = result;
  if (!result.isAccumulator() && qnn::haveSameScales(lhs, rhs) &&
      QuantParams::of(rhs).isAccumulator())
    common = QuantParams::of(lhs.getRank() == type.getRank() ? lhs : rhs);
  auto fits = [&](Value value) { return fitTo(common, type.getRank(), value); };
  bool isUsable = common.isAccumulator() && fits(op->getOperand(0)) &&
                  fits(op->getOperand(1)) && fits(op->getResult(0));
  return isUsable ? common : getSumParams(result);
}

void alignOperands(OpBuilder &b, Operation *op) {
  if (qnn::hasAlignedScales(op))
    return;
  bool adds = isa<qnn::ElementwiseOpInterface>(op);
  RankedTensorType type = getTensorType(op->getResult(0));
  QuantParams common = adds ? chooseCommonParams(op) : QuantParams::of(type);
  b.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands()) {
    RankedTensorType current = getTensorType(operand.get());
    Type element = fitTo(common, type.getRank(), operand.get())
                       .value_or(common)
                       .toType(b.getContext());
    if (!adds || !QuantParams::of(current).isAccumulator() ||
        !qnn::haveSameScales(current, current.clone(element)))
      operand.set(
          qnn::convertElements(b, op->getLoc(), operand.get(), element));
  }
  computeIn(b, op, common);
}

struct InsertRequantizePass final
    : impl::InsertRequantizePassBase<InsertRequantizePass> {
  void runOnOperation() override {
    OpBuilder b(&getContext());
    getOperation().walk([&](qnn::QuantizableOpInterface op) {
      if (!qnn::isQuantized(op->getResult(0).getType()))
        return;
      if (auto quantize = dyn_cast<qnn::QuantizeOp>(*op))
        return mergeWithDequantize(b, quantize);
      if (op.getQuantizationRule() == qnn::QuantizationRule::AlignsInputs)
        return alignOperands(b, op);
      auto layer = dyn_cast<qnn::ContractionOpInterface>(*op);
      if (layer && layer.getBias())
        alignOperands(b, qnn::detachBias(b, cast<qnn::BiasOpInterface>(*op)));
      else if (layer && !qnn::returnsAccumulator(layer))
        computeIn(b, layer, qnn::getAccumulatorParams(layer));
    });
  }
};
} // namespace
} // namespace qopt
