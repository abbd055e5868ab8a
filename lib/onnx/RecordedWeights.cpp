#include "lib/onnx/RecordedWeights.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnOps.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt::onnxio {

static constexpr StringLiteral kWeightsPrefix = "weights_";

bool areWeights(ElementsAttr elements) {
  return elements && !elements.empty() &&
         elements.getShapedType().getRank() >= 2 &&
         (elements.getElementType().isF32() ||
          elements.getElementType().isInteger(8));
}

/// Reads `parts` as one matrix with `columns`, a column at a time.
template <typename T>
static std::vector<char> copyColumns(ArrayRef<ElementsAttr> parts,
                                     int64_t columns) {
  std::vector<T> values;
  for (int64_t column : llvm::seq(columns))
    for (ElementsAttr part : parts) {
      qnn::ElementsView<T> view(part);
      for (int64_t i = column, end = part.getNumElements(); i < end;
           i += columns)
        values.push_back(view[i]);
    }
  const auto *bytes = reinterpret_cast<const char *>(values.data());
  return {bytes, bytes + values.size() * sizeof(T)};
}

static std::vector<char> copyBytes(ArrayRef<ElementsAttr> parts,
                                   bool transposes) {
  ShapedType type = parts.front().getShapedType();
  int64_t columns = transposes ? type.getShape().back() : 1;
  return type.getElementType().isF32() ? copyColumns<float>(parts, columns)
                                       : copyColumns<char>(parts, columns);
}

/// The shape is left out, since passes drop axes of size 1.
static std::string nameBytes(ArrayRef<char> bytes) {
  return (kWeightsPrefix +
          Twine(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()))))
      .str();
}

std::string nameWeights(ElementsAttr weights) {
  ArrayRef<char> bytes = qnn::getRawBytes(weights);
  bool isSplat = bytes.size() < qnn::getByteSize(weights.getShapedType());
  return isSplat ? nameBytes(copyBytes(weights, /*transposes=*/false))
                 : nameBytes(bytes);
}

void WeightsFinder::findPlaces() {
  auto addTransposed = [&](ArrayRef<ElementsAttr> parts) {
    places.try_emplace(nameBytes(copyBytes(parts, /*transposes=*/true)),
                       Place{llvm::to_vector<1>(parts), /*isTransposed=*/true});
  };
  for (auto constant : function.getOps<qnn::ConstantOp>())
    if (ElementsAttr weights = constant.getValue(); areWeights(weights))
      places[nameWeights(weights)] = {{weights}};
  // A dense layer has the transpose of a product's right operand. Those of a
  // query, a key and a value may have been one.
  DenseMap<Value, SmallVector<ElementsAttr>> byInput;
  for (auto layer : function.getOps<qnn::DenseOp>()) {
    ElementsAttr weights = qnn::getConstant(layer.getWeights());
    if (!areWeights(weights))
      continue;
    addTransposed(weights);
    if (!weights.getElementType().isF32())
      continue;
    SmallVector<ElementsAttr> &stack = byInput[layer.getInput()];
    stack.push_back(weights);
    if (stack.size() >= 3)
      addTransposed(ArrayRef(stack).take_back(3));
  }
}

ElementsAttr WeightsFinder::find(const Port &input) {
  if (places.empty())
    findPlaces();
  auto found = places.find(input.name);
  if (found == places.end() || !input.shape ||
      ShapedType::isDynamicShape(*input.shape))
    return nullptr;
  auto type = RankedTensorType::get(*input.shape, input.elementType);
  Place &place = found->second;
  // Once, so that the nodes that shared these weights still do.
  if (place.isTransposed) {
    std::vector<char> bytes = copyBytes(place.parts, /*transposes=*/true);
    if (bytes.size() != qnn::getByteSize(type))
      return nullptr;
    place = {{qnn::makeElements(type, bytes)}};
  }
  ElementsAttr weights = place.parts.front();
  bool fits = weights.getNumElements() == type.getNumElements() &&
              weights.getShapedType().getElementTypeBitWidth() ==
                  type.getElementTypeBitWidth();
  return fits ? qnn::retypeElements(weights, type) : nullptr;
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
