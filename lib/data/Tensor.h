// Tensors in host memory: what models read and write at run time.

#ifndef QOPT_LIB_DATA_TENSOR_H
#define QOPT_LIB_DATA_TENSOR_H

#include "qopt/runtime.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace qopt {

enum class ElementType : uint8_t {
  Bool = QOPT_BOOL,
  Int8 = QOPT_INT8,
  UInt8 = QOPT_UINT8,
  Int16 = QOPT_INT16,
  UInt16 = QOPT_UINT16,
  Int32 = QOPT_INT32,
  UInt32 = QOPT_UINT32,
  Int64 = QOPT_INT64,
  UInt64 = QOPT_UINT64,
  Float16 = QOPT_FLOAT16,
  Float32 = QOPT_FLOAT32,
  Float64 = QOPT_FLOAT64,
};

size_t getByteWidth(ElementType type);
bool isFloat(ElementType type);
/// NumPy's name for the type, such as "float32".
llvm::StringRef getName(ElementType type);
std::optional<ElementType> findElementType(llvm::StringRef name);

using Shape = llvm::SmallVector<int64_t, 4>;
/// A dimension that the model leaves open.
constexpr int64_t kAnySize = -1;

/// "1x3x?x?", or "scalar".
std::string formatShape(llvm::ArrayRef<int64_t> shape);
/// The shape must have no open dimension.
int64_t countElements(llvm::ArrayRef<int64_t> shape);
/// Refuses a shape that no graph could take.
llvm::Error checkLimits(llvm::ArrayRef<int64_t> shape);

/// The shapes that an input may have. A dimension that is left open has
/// `kAnySize` at both ends.
struct ShapeRange {
  Shape least, most;
};

/// An input or output of a model.
struct TensorSpec {
  bool isOpen() const { return llvm::is_contained(shape, kAnySize); }
  /// The shape must have no open dimension.
  size_t getByteSize() const {
    return countElements(shape) * getByteWidth(type);
  }
  std::string name;
  ElementType type;
  Shape shape;
  /// For integers that stand for `scale * (stored - zeroPoint)`.
  struct Encoding {
    double scale;
    int64_t zeroPoint, min, max;
  };
  std::optional<Encoding> encoding = std::nullopt;
};

std::vector<std::string> getNames(llvm::ArrayRef<TensorSpec> specs);

/// A dense row-major array that owns its elements.
struct Tensor {
  /// Zero-filled.
  Tensor(ElementType type, llvm::ArrayRef<int64_t> shape);

  size_t getNumElements() const { return bytes.size() / getByteWidth(type); }
  std::vector<double> toDoubles() const;

  ElementType type;
  Shape shape;
  std::vector<char> bytes;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_TENSOR_H
