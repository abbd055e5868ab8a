#include "passes/quantize/WeightOnly.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Elements.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

using namespace mlir;

namespace qopt {

bool canBeWeightOnly(Operation *op) {
  if (!isa<qnn::ConvOp, qnn::DenseOp>(op) ||
      !qnn::isFloatTensor(op->getResult(0)) ||
      qnn::Recipe::ofModel(op).integerOnly)
    return false;
  auto layer = cast<qnn::ContractionOpInterface>(op);
  return qnn::hasFilters(layer) &&
         qnn::getTensorType(layer.getWeights()).getNumElements() > 0 &&
         isFiniteConstant(layer.getWeights());
}

int64_t countFilters(qnn::ContractionOpInterface layer) {
  return qnn::getTensorType(layer.getWeights())
      .getDimSize(layer.getAxes().weightsOutput);
}

/// The use of a constant with one entry for each filter, or null.
static OpOperand *findBiasUse(qnn::ContractionOpInterface layer) {
  qnn::AddOp add = qnn::findBiasAdd(layer);
  Value bias = add ? qnn::getBiasOperand(add) : layer.getBias();
  if (!bias || !qnn::getConstant(bias) ||
      qnn::getTensorType(bias).getNumElements() != countFilters(layer))
    return nullptr;
  Operation *reader = add ? add.getOperation() : layer.getOperation();
  return &*llvm::find_if(reader->getOpOperands(),
                         [&](OpOperand &use) { return use.get() == bias; });
}

bool hasBiasToCorrect(qnn::ContractionOpInterface layer) {
  return qnn::Recipe::of(layer.getResult()).correctBias && findBiasUse(layer);
}

void correctBias(qnn::ContractionOpInterface layer, ArrayRef<float> errors) {
  if (errors.empty() || !hasBiasToCorrect(layer))
    return;
  OpOperand &use = *findBiasUse(layer);
  qnn::ElementsView<float> bias(qnn::getConstant(use.get()));
  std::vector<float> corrected;
  for (auto [channel, error] : llvm::enumerate(errors))
    corrected.push_back(bias[static_cast<int64_t>(channel)] - error);
  OpBuilder b(use.getOwner());
  use.set(qnn::createConstant(
      b, use.get().getLoc(),
      qnn::makeElements(qnn::getTensorType(use.get()), corrected)));
}

void WeightOnlyRewriter::rewrite(qnn::ContractionOpInterface layer,
                                 ArrayRef<float> inputMeans) {
  QuantizedWeights weights = quantizeWeightsAlone(layer, inputMeans);
  correctBias(layer, weights.meanErrors);
  Value &real = shared[layer.getWeights()];
  if (!real) {
    OpBuilder b(layer);
    Value stored = qnn::ConstantOp::create(
        b, layer.getLoc(),
        qnn::getTensorType(layer.getWeights())
            .clone(weights.params.toType(b.getContext())),
        weights.values);
    real = qnn::convertElements(b, layer.getLoc(), stored, b.getF32Type());
  }
  layer->setOperand(1, real);
}

} // namespace qopt
