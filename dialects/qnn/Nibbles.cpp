#include "dialects/qnn/Nibbles.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/QuantParams.h"

using namespace mlir;

namespace qopt::qnn {

static constexpr size_t kMaxUnpackedElements = 64;

std::string packNibbles(ArrayRef<char> bytes) {
  std::string packed(llvm::divideCeil(bytes.size(), 2), 0);
  for (auto [i, byte] : llvm::enumerate(bytes))
    packed[i / 2] =
        static_cast<char>(packed[i / 2] | (byte & 0xF) << (i % 2 * 4));
  return packed;
}

void unpackNibbles(StringRef packed, bool isSigned,
                   MutableArrayRef<char> bytes) {
  int sign = isSigned ? 8 : 0;
  for (auto [i, byte] : llvm::enumerate(bytes)) {
    int nibble = packed.bytes_begin()[i / 2] >> (i % 2 * 4) & 0xF;
    byte = static_cast<char>((nibble ^ sign) - sign);
  }
}

static bool hasNibbleRange(Type type) {
  if (!isQuantized(type) || !getStorageType(type).isInteger(8))
    return false;
  auto [min, max] = getStorageLimits(type);
  return isUnsigned(type) ? max <= 15 : min >= -8 && max <= 7;
}

static bool isWithinRange(ArrayRef<char> bytes, Type type) {
  QuantParams params = QuantParams::of(type);
  return llvm::all_of(bytes, [&](int8_t value) {
    return value >= params.min && value <= params.max;
  });
}

bool fitsNibbles(ElementsAttr value, Type type) {
  return hasNibbleRange(type) && isWithinRange(getRawBytes(value), type);
}

std::optional<std::string> packConstant(ElementsAttr value, Type type) {
  if (getRawBytes(value).size() <= kMaxUnpackedElements ||
      !fitsNibbles(value, type))
    return std::nullopt;
  return packNibbles(getRawBytes(value));
}

ElementsAttr unpackConstant(StringRef packed, Type type,
                            function_ref<InFlightDiagnostic()> emitError) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || !hasNibbleRange(type)) {
    emitError() << "a packed constant needs a static shape, and a quantized "
                   "type whose range fits 4 bits";
    return nullptr;
  }
  if (std::string excess = describeExcess(tensor.getShape()); !excess.empty()) {
    emitError() << "a packed constant has " << excess;
    return nullptr;
  }
  if (size_t size = (tensor.getNumElements() + 1) / 2; packed.size() != size) {
    emitError() << "a packed constant has " << packed.size()
                << " bytes, expected " << size;
    return nullptr;
  }
  RankedTensorType stored = tensor.clone(getStorageType(type));
  AsmResourceBlob blob = allocateBlob(stored);
  unpackNibbles(packed, !isUnsigned(type), blob.getMutableData());
  if (!isWithinRange(blob.getData(), type)) {
    emitError() << "a packed constant has a value outside the range of its "
                   "type";
    return nullptr;
  }
  return makeElements(stored, std::move(blob));
}

} // namespace qopt::qnn
