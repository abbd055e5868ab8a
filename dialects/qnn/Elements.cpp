#include "dialects/qnn/Elements.h"

#include "dialects/qnn/QuantParams.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace qopt::qnn {

static constexpr int64_t kMaxDenseElements = 64;
static constexpr size_t kBlobAlignment = 16;

ElementsAttr getConstant(Value value) {
  ElementsAttr elements;
  return value && matchPattern(value, m_Constant(&elements)) ? elements
                                                             : nullptr;
}

std::optional<float> getUniformFloat(Value value) {
  ElementsAttr elements = getConstant(value);
  if (!elements || !elements.getElementType().isF32() || elements.empty())
    return std::nullopt;
  ArrayRef<char> bytes = getRawBytes(elements);
  if (bytes.drop_front(sizeof(float)) != bytes.drop_back(sizeof(float)))
    return std::nullopt;
  return ElementsView<float>(elements)[0];
}

static size_t getElementBytes(Type type) {
  return llvm::divideCeil(getStorageType(type).getIntOrFloatBitWidth(), 8);
}

size_t getByteSize(ShapedType type) {
  return type.getNumElements() * getElementBytes(type);
}

AsmResourceBlob allocateBlob(ShapedType type) {
  return HeapAsmResourceBlob::allocate(getByteSize(type), kBlobAlignment);
}

ElementsAttr makeElements(RankedTensorType type, AsmResourceBlob blob) {
  ArrayRef<char> bytes = blob.getData();
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        type, SmallVector<bool>(bytes.begin(), bytes.end()));
  if (type.getNumElements() <= kMaxDenseElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  return DenseResourceElementsAttr::get(type, "data", std::move(blob));
}

ElementsAttr makeElements(RankedTensorType type, ArrayRef<char> bytes) {
  return makeElements(type, HeapAsmResourceBlob::allocateAndCopyWithAlign(
                                bytes, kBlobAlignment));
}

ElementsAttr retypeElements(ElementsAttr elements, RankedTensorType type) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  return cast<DenseElementsAttr>(elements)
      .bitcast(type.getElementType())
      .reshape(type);
}

ArrayRef<char> getRawBytes(ElementsAttr elements) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return resource.getData();
  return cast<DenseElementsAttr>(elements).getRawData();
}

IntegerView::IntegerView(ElementsAttr elements, bool isUnsigned)
    : bytes(getRawBytes(elements)), width(getElementBytes(elements.getType())),
      isUnsigned(isUnsigned) {}

int64_t IntegerView::operator[](int64_t index) const {
  const char *element =
      bytes.data() + (bytes.size() > width ? index : 0) * width;
  if (width == 1)
    return isUnsigned ? int64_t{static_cast<uint8_t>(*element)}
                      : int64_t{static_cast<int8_t>(*element)};
  uint64_t bits = 0;
  std::memcpy(&bits, element, width);
  return isUnsigned ? static_cast<int64_t>(bits)
                    : llvm::SignExtend64(bits, width * 8);
}

std::optional<SmallVector<int64_t>> getConstantIntegers(Value value) {
  ElementsAttr elements = getConstant(value);
  if (!elements || isQuantized(value.getType()) ||
      !elements.getElementType().isInteger() ||
      elements.getElementType().isInteger(1))
    return std::nullopt;
  IntegerView view(elements, isUnsigned(value.getType()));
  return llvm::map_to_vector(llvm::seq(elements.getNumElements()),
                             [&](int64_t i) { return view[i]; });
}

void releaseUnusedBlobs(Operation *root) {
  llvm::StringSet<> used;
  root->walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](DenseResourceElementsAttr resource) {
      used.insert(resource.getRawHandle().getKey());
    });
  });
  DialectResourceBlobManager &manager =
      DenseResourceElementsHandle::getManagerInterface(root->getContext())
          .getBlobManager();
  SmallVector<StringRef> unused;
  manager.getBlobMap([&](const auto &blobs) {
    for (const auto &entry : blobs)
      if (!used.contains(entry.getKey()))
        unused.push_back(entry.getKey());
  });
  // Assigning to a blob frees its old data.
  for (StringRef key : unused)
    manager.update(key, AsmResourceBlob());
}

} // namespace qopt::qnn
