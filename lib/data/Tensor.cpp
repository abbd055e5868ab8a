#include "lib/data/Tensor.h"

#include "dialects/qnn/Limits.h"
#include "lib/data/NumberFormat.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace qopt {
namespace {

struct TypeInfo {
  StringLiteral name;
  size_t byteWidth;
};

/// In the order of `ElementType`.
constexpr TypeInfo kTypes[] = {{"bool", 1},    {"int8", 1},    {"uint8", 1},
                               {"int16", 2},   {"uint16", 2},  {"int32", 4},
                               {"uint32", 4},  {"int64", 8},   {"uint64", 8},
                               {"float16", 2}, {"float32", 4}, {"float64", 8}};
static_assert(std::size(kTypes) == size_t(ElementType::Float64) + 1);

} // namespace

size_t getByteWidth(ElementType type) { return kTypes[size_t(type)].byteWidth; }

bool isFloat(ElementType type) {
  return NumberFormat::get(type).kind == NumberFormat::Float;
}

StringRef getName(ElementType type) { return kTypes[size_t(type)].name; }

std::optional<ElementType> findElementType(StringRef name) {
  for (auto [index, info] : enumerate(kTypes))
    if (info.name == name)
      return ElementType(index);
  return std::nullopt;
}

std::string formatShape(ArrayRef<int64_t> shape) {
  if (shape.empty())
    return "scalar";
  auto formatSize = [](int64_t size) {
    return size == kAnySize ? "?" : std::to_string(size);
  };
  return join(map_range(shape, formatSize), "x");
}

std::vector<std::string> getNames(ArrayRef<TensorSpec> specs) {
  auto names = llvm::map_range(specs, std::mem_fn(&TensorSpec::name));
  return {names.begin(), names.end()};
}

int64_t countElements(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    assert(size >= 0 && "the shape has an open dimension");
    count *= size;
  }
  return count;
}

Error checkLimits(ArrayRef<int64_t> shape) {
  if (shape.size() > qnn::kMaxRank)
    return createStringError(formatv("rank {0} is above the limit of {1}",
                                     shape.size(), qnn::kMaxRank));
  if (qnn::countElements(shape) > int64_t(1) << qnn::kMaxElementsLog2)
    return createStringError(
        formatv("the shape {0} is above the limit of 2^{1} elements",
                formatShape(shape), qnn::kMaxElementsLog2));
  return Error::success();
}

Tensor::Tensor(ElementType type, ArrayRef<int64_t> shape)
    : type(type), shape(shape),
      bytes(countElements(shape) * getByteWidth(type)) {}

std::vector<double> Tensor::toDoubles() const {
  std::vector<double> values(getNumElements());
  cantFail(convertNumbers(NumberFormat::get(type), bytes,
                          NumberFormat::get(ElementType::Float64),
                          reinterpret_cast<char *>(values.data())));
  return values;
}

} // namespace qopt
