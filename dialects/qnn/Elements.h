// Reads and makes the data of constants, whether dense or resource blobs.

#ifndef QOPT_DIALECTS_QNN_ELEMENTS_H
#define QOPT_DIALECTS_QNN_ELEMENTS_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

#include <optional>
#include <vector>

namespace qopt::qnn {

/// The data of the constant that defines `value`, or null.
mlir::ElementsAttr getConstant(mlir::Value value);

/// The number in a float constant whose elements are all equal.
std::optional<float> getUniformFloat(mlir::Value value);

/// One byte for a boolean.
size_t getByteSize(mlir::ShapedType type);

/// Uninitialized memory for a tensor of `type`, to give to `makeElements`.
mlir::AsmResourceBlob allocateBlob(mlir::ShapedType type);

/// Small tensors become `dense`, which is readable. Large ones stay blobs,
/// which are not copied into the context and can be freed.
mlir::ElementsAttr makeElements(mlir::RankedTensorType type,
                                mlir::AsmResourceBlob blob);
/// Copies `bytes`.
mlir::ElementsAttr makeElements(mlir::RankedTensorType type,
                                llvm::ArrayRef<char> bytes);
template <typename T>
mlir::ElementsAttr makeElements(mlir::RankedTensorType type,
                                const std::vector<T> &values) {
  return makeElements(type, {reinterpret_cast<const char *>(values.data()),
                             values.size() * sizeof(T)});
}

/// The same bytes under a type of the same size. A blob is shared.
mlir::ElementsAttr retypeElements(mlir::ElementsAttr elements,
                                  mlir::RankedTensorType type);

/// The bytes of a constant; those of one element if it is a splat.
llvm::ArrayRef<char> getRawBytes(mlir::ElementsAttr elements);

/// Indexes a constant whose elements are `T`, without a copy.
template <typename T>
class ElementsView {
public:
  explicit ElementsView(mlir::ElementsAttr elements)
      : data(reinterpret_cast<const T *>(getRawBytes(elements).data())),
        stride(getRawBytes(elements).size() > sizeof(T) ? 1 : 0) {}

  T operator[](int64_t index) const { return data[index * stride]; }

private:
  const T *data;
  int64_t stride;
};

/// Element `index` of an integer constant of 8 to 64 bits.
class IntegerView {
public:
  IntegerView(mlir::ElementsAttr elements, bool isUnsigned);
  int64_t operator[](int64_t index) const;

private:
  llvm::ArrayRef<char> bytes;
  size_t width;
  bool isUnsigned;
};

/// The entries of an integer constant, or nothing for any other value.
std::optional<llvm::SmallVector<int64_t>>
getConstantIntegers(mlir::Value value);

/// Frees every blob of the context that `root` does not use. Only for the
/// owner of the context, as it leaves any other IR without its weights.
void releaseUnusedBlobs(mlir::Operation *root);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_ELEMENTS_H
