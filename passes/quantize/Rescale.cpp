#include "passes/quantize/Rescale.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Recipe.h"

using namespace mlir;

namespace qopt {

void scaleWeights(qnn::ContractionOpInterface layer,
                  ArrayRef<float> inputFactors, ArrayRef<float> outputFactors) {
  RankedTensorType type = qnn::getTensorType(layer.getWeights());
  qnn::ElementsView<float> weights(qnn::getConstant(layer.getWeights()));
  AsmResourceBlob blob = qnn::allocateBlob(type);
  auto *scaled = reinterpret_cast<float *>(blob.getMutableData().data());
  int64_t channels = type.getShape().back(), count = type.getNumElements();
  int64_t perGroup = count / layer.getNumGroups();
  int64_t perFilter = count / type.getDimSize(0);
  std::vector<float> ones(channels, 1);
  for (int64_t first = 0; first < count; first += channels) {
    const float *factors = inputFactors.empty()
                               ? ones.data()
                               : &inputFactors[first / perGroup * channels];
    float common = outputFactors.empty() ? 1 : outputFactors[first / perFilter];
    for (int64_t i = 0; i < channels; ++i)
      scaled[first + i] = weights[first + i] * factors[i] * common;
  }
  OpBuilder b(layer);
  layer->setOperand(
      1, qnn::createConstant(b, layer.getWeights().getLoc(),
                             qnn::makeElements(type, std::move(blob))));
  layer->removeDiscardableAttr(qnn::kRoundedAttr);
}

void scaleConstant(OpOperand &constant, ArrayRef<float> factors) {
  RankedTensorType type = qnn::getTensorType(constant.get());
  qnn::ElementsView<float> values(qnn::getConstant(constant.get()));
  std::vector<float> scaled = factors;
  for (auto [i, value] : llvm::enumerate(scaled))
    value *= values[static_cast<int64_t>(i) % type.getNumElements()];
  qnn::Shape shape(std::max<int64_t>(type.getRank(), 1), 1);
  shape.back() = static_cast<int64_t>(factors.size());
  OpBuilder b(constant.getOwner());
  constant.set(
      qnn::createConstant(b, constant.get().getLoc(),
                          qnn::makeElements(type.clone(shape), scaled)));
}

Value multiplyChannels(Value input, ArrayRef<float> factors,
                       qnn::RealRange range) {
  OpBuilder b(input.getContext());
  b.setInsertionPointAfterValue(input);
  auto type = RankedTensorType::get(static_cast<int64_t>(factors.size()),
                                    b.getF32Type());
  Value product = qnn::MulOp::create(
      b, input.getLoc(), input.getType(), input,
      qnn::createConstant(b, input.getLoc(),
                          qnn::makeElements(type, factors.vec())));
  qnn::setCalibratedRange(product, range);
  qnn::copyTensorKeys(input, product);
  if (std::optional<qnn::ChannelLevels> levels = qnn::getChannelLevels(input)) {
    levels->scale(factors);
    qnn::setChannelLevels(product, *levels);
  }
  if (StringAttr name = qnn::getTensorName(input))
    qnn::setTensorName(product, name.strref() + "_equalized");
  return product;
}

std::vector<float> invertFactors(ArrayRef<float> factors) {
  std::vector<float> inverses;
  for (float factor : factors)
    inverses.push_back(1 / factor);
  return inverses;
}

} // namespace qopt
