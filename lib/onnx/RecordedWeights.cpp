#include "lib/onnx/RecordedWeights.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnOps.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt::onnxio {

static constexpr StringLiteral kWeightsPrefix = "weights_";

bool areWeights(ElementsAttr elements) {
  return elements && elements.getElementType().isInteger(8) &&
         elements.getShapedType().getRank() >= 2;
}

static std::vector<char> copyBytes(ElementsAttr weights, bool transposes) {
  qnn::ElementsView<char> view(weights);
  int64_t count = weights.getNumElements();
  int64_t columns = transposes ? weights.getShapedType().getShape().back() : 1;
  std::vector<char> bytes;
  bytes.reserve(count);
  for (int64_t column : llvm::seq(columns))
    for (int64_t i = column; i < count; i += columns)
      bytes.push_back(view[i]);
  return bytes;
}

/// The shape is left out, since passes drop axes of size 1.
static std::string nameBytes(ArrayRef<char> bytes) {
  return (kWeightsPrefix +
          Twine(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()))))
      .str();
}

std::string nameWeights(ElementsAttr weights) {
  return nameBytes(copyBytes(weights, /*transposes=*/false));
}

void WeightsFinder::findPlaces() {
  for (auto constant : function.getOps<qnn::ConstantOp>()) {
    ElementsAttr elements = constant.getValue();
    if (!areWeights(elements))
      continue;
    places[nameWeights(elements)] = {elements};
    // A dense layer has the transpose of a product's right operand.
    if (elements.getShapedType().getRank() == 2)
      places.try_emplace(nameBytes(copyBytes(elements, /*transposes=*/true)),
                         Place{elements, /*isTransposed=*/true});
  }
}

ElementsAttr WeightsFinder::find(const Port &input) {
  if (places.empty())
    findPlaces();
  auto [elements, isTransposed] = places.lookup(input.name);
  if (!elements || !input.shape)
    return nullptr;
  auto type = RankedTensorType::get(*input.shape, input.elementType);
  if (!type.hasStaticShape() || !input.elementType.isInteger(8) ||
      type.getNumElements() != elements.getNumElements())
    return nullptr;
  return isTransposed
             ? qnn::makeElements(type, copyBytes(elements, isTransposed))
             : qnn::retypeElements(elements, type);
}

LogicalResult WeightsFinder::fillIn(Graph &record) {
  auto standsForWeights = [](const Port &input) {
    return StringRef(input.name).starts_with(kWeightsPrefix);
  };
  for (const Port &input :
       llvm::make_filter_range(record.inputs, standsForWeights))
    if (!(record.constants[input.name] = find(input)))
      return failure();
  llvm::erase_if(record.inputs, standsForWeights);
  return success();
}

} // namespace qopt::onnxio
