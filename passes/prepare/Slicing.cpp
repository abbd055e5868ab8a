#include "passes/prepare/Slicing.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"

using namespace mlir;

namespace qopt {

using qnn::ContractionOpInterface;
using qnn::getTensorType;

std::string findSlicingObstacle(ContractionOpInterface op, int64_t step) {
  RankedTensorType weights = getTensorType(op.getWeights());
  if (qnn::isQuantized(weights))
    return "it is already quantized";
  if (qnn::Recipe::of(op.getResult()).restore)
    return "it stays float";
  if (op.getBias())
    return "it has a bias; run qopt-separate-bias first";
  if (!weights.hasStaticShape())
    return "its weights have a dynamic shape";
  int64_t channels = weights.getDimSize(op.getAxes().weightsInput);
  if (channels % step != 0)
    return std::to_string(step) + " does not divide its " +
           std::to_string(channels) + " input channels per group";
  if (channels / step * op.getNumGroups() < 2)
    return "there would be only one part";
  return "";
}

/// The name of the nearest named tensor that `value` comes from.
static std::string findSourceName(Value value) {
  while (!qnn::getTensorName(value)) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getNumOperands() == 0)
      return "input";
    value = op->getOperand(0);
  }
  return qnn::getTensorName(value).str();
}

SmallVector<Value> sliceChannels(ContractionOpInterface op, int64_t step,
                                 UniqueNames &names) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  qnn::ContractionAxes axes = op.getAxes();
  int64_t groups = op.getNumGroups();
  RankedTensorType weightsType = getTensorType(op.getWeights());
  int64_t inputs = weightsType.getDimSize(axes.weightsInput);
  int64_t outputs = weightsType.getDimSize(axes.weightsOutput) / groups;
  std::string source = findSourceName(op.getInput());

  Attribute layerRecipe = op->getDiscardableAttr(qnn::kRecipeAttr);
  SmallVector<Value> slices;
  auto buildPart = [&](int64_t group, int64_t first) -> Value {
    int64_t start = group * inputs + first;
    Value input = qnn::create<qnn::SliceOp>(
        b, b.getLoc(), op.getInput(), qnn::Shape{axes.input}, qnn::Shape{start},
        qnn::Shape{start + step}, /*steps=*/nullptr, /*own_scale=*/true);
    names.assign(input, source + "[" + std::to_string(start) + ":" +
                            std::to_string(start + step) + "]");
    slices.push_back(input);
    qnn::copyTensorKeys(qnn::skipPad(op.getInput()), input);
    Value weights = qnn::create<qnn::SliceOp>(
        b, b.getLoc(), op.getWeights(),
        qnn::Shape{axes.weightsOutput, axes.weightsInput},
        qnn::Shape{group * outputs, first},
        qnn::Shape{(group + 1) * outputs, first + step}, /*steps=*/nullptr);
    Operation *part = b.clone(*op);
    part->setOperands({input, weights});
    part->setDiscardableAttrs(b.getDictionaryAttr({}));
    if (layerRecipe) {
      part->setDiscardableAttr(qnn::kRecipeAttr, layerRecipe);
      qnn::addRecipeKeys(part,
                         b.getNamedAttr("slice_step", b.getI64IntegerAttr(0)));
    }
    if (auto conv = dyn_cast<qnn::ConvOp>(part))
      conv.removeGroupsAttr();
    qnn::Shape shape(getTensorType(op.getResult()).getShape());
    shape[axes.result] = outputs;
    part->getResult(0).setType(getTensorType(op.getResult()).clone(shape));
    return part->getResult(0);
  };

  SmallVector<Value> sums;
  for (int64_t group : llvm::seq(groups)) {
    Value sum = buildPart(group, 0);
    for (int64_t first = step; first < inputs; first += step)
      sum =
          qnn::create<qnn::AddOp>(b, b.getLoc(), sum, buildPart(group, first));
    sums.push_back(sum);
  }
  Value result = groups == 1
                     ? sums[0]
                     : qnn::createConcat(b, b.getLoc(), sums, axes.result);
  result.setType(op.getResult().getType());
  qnn::moveIdentity(op.getResult(), result);
  op.getResult().replaceAllUsesWith(result);
  op.erase();
  return slices;
}

} // namespace qopt
