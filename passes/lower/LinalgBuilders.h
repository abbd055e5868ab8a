// Builds the linalg and tensor ops that lowering and kernel matching share.

#ifndef QOPT_PASSES_LOWER_LINALGBUILDERS_H
#define QOPT_PASSES_LOWER_LINALGBUILDERS_H

#include "dialects/kernel/Sizes.h"
#include "dialects/qnn/QnnInterfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace qopt::lower {

using kernel::getSizes;

using Builder = mlir::ImplicitLocOpBuilder;
using ScalarBody = llvm::function_ref<mlir::Value(Builder &, mlir::ValueRange)>;

mlir::Value buildI32(Builder &b, int64_t value);
mlir::Value buildIndex(Builder &b, const Size &value);
/// An open `size` as a tensor of rank 0, which keeps index arithmetic out of
/// the loops that read it. `convert` gets it as an i64, and by default casts
/// it.
mlir::Value buildFromSize(
    Builder &b, const Size &size, mlir::Type type,
    llvm::function_ref<mlir::Value(Builder &, mlir::Value)> convert = nullptr);
/// The indices of the `count` loops of the generic being built.
llvm::SmallVector<mlir::Value> buildPosition(Builder &b, int64_t count);

/// `stored - zeroPoint` in 32 bits.
mlir::Value buildWidened(Builder &b, mlir::Value stored, bool isUnsigned,
                         mlir::Value zeroPoint = nullptr);
mlir::Value buildEmpty(Builder &b, const Sizes &shape, mlir::Type element);
mlir::Value buildFilled(Builder &b, const Sizes &shape, mlir::Value scalar);
mlir::Value buildReshape(Builder &b, mlir::Value input, const Sizes &shape);
/// False for null.
bool isReshape(mlir::Operation *op);
/// The tensor that `value` is a reshape of, or `value`.
mlir::Value skipReshapes(mlir::Value value);
mlir::Value buildTranspose(Builder &b, mlir::Value input,
                           llvm::ArrayRef<int64_t> permutation);
/// For a generic that only transposes: the axis of its result that each axis of
/// its input becomes.
std::optional<qnn::Shape> findNewAxes(mlir::Operation *op);
/// Of `B x M x N`. It transposes before any merging of batch axes, so that it
/// fuses with the op that wrote `matrices`.
mlir::Value transposeMatrices(Builder &b, mlir::Value matrices);
mlir::Value buildPad(Builder &b, mlir::Value input, const Sizes &low,
                     const Sizes &high, mlir::Value fill);
mlir::Value buildSlice(Builder &b, mlir::Value input, const Sizes &offsets,
                       const Sizes &sizes, llvm::ArrayRef<int64_t> strides);

/// Reads axis `i` at the indices `tables[i]`, or as it is if that is null.
mlir::Value buildLookup(Builder &b, mlir::Value input,
                        llvm::ArrayRef<mlir::Value> tables);

/// A constant of floats, booleans or signless integers.
template <typename T>
mlir::Value buildTable(Builder &b, llvm::ArrayRef<T> values,
                       llvm::ArrayRef<int64_t> shape) {
  mlir::Type element =
      b.getIntegerType(std::is_same_v<T, bool> ? 1 : 8 * sizeof(T));
  if (std::is_same_v<T, float>)
    element = b.getF32Type();
  return mlir::arith::ConstantOp::create(
      b, mlir::DenseElementsAttr::get(
             mlir::RankedTensorType::get(shape, element), values));
}

/// A constant of `shape`, or a scalar if all `values` are equal.
mlir::Value buildParameter(Builder &b, llvm::ArrayRef<float> values,
                           llvm::ArrayRef<int64_t> shape);
mlir::Value buildParameter(Builder &b, llvm::ArrayRef<int32_t> values,
                           llvm::ArrayRef<int64_t> shape);

/// `maps` ends with that of `init`. Loops that it lacks are reductions. `body`
/// gets an element of each input, then that of `init`.
mlir::Value buildGeneric(Builder &b, mlir::ValueRange inputs, mlir::Value init,
                         llvm::ArrayRef<mlir::AffineMap> maps, ScalarBody body);

/// How loops over `shape` read an operand that broadcasts to it.
mlir::AffineMap getBroadcastMap(mlir::RankedTensorType operand,
                                const Sizes &shape);

/// Broadcasts `operands`, tensors or scalars, to `shape` and applies `body`.
mlir::Value buildElementwise(Builder &b, const Sizes &shape, mlir::Type element,
                             mlir::ValueRange operands, ScalarBody body);

/// Turns signed bytes into unsigned ones 128 higher, or back.
mlir::Value buildSignFlip(Builder &b, mlir::Value integers);

/// Erases `op` if it is unused, and then whatever only it used.
void eraseWithProducers(mlir::Operation *op);

/// The loops of a channels-last convolution: batch, output positions, group (if
/// `grouped`), output channel, window positions, input channel. Grouped
/// operands have their channel axis split in two.
struct ConvLoops {
  /// The maps of the input, the weights and the result.
  llvm::SmallVector<mlir::AffineMap> getMaps(mlir::MLIRContext *context) const;

  qnn::Shape strides, dilations;
  bool grouped = false;
};

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_LINALGBUILDERS_H
