// The op interfaces of qnn, and the values that they answer with.

#ifndef QOPT_DIALECTS_QNN_QNNINTERFACES_H
#define QOPT_DIALECTS_QNN_QNNINTERFACES_H

#include "dialects/qnn/QuantParams.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/OpDefinition.h"

namespace qopt::qnn {

using Shape = llvm::SmallVector<int64_t>;
using Shapes = llvm::SmallVector<Shape, 1>;

enum class QuantizationRule : uint8_t {
  /// Multiplies 8-bit operands into a 32-bit accumulator.
  Accumulates,
  /// Selects among its input's values, so it commutes with quantization.
  KeepsScale,
  /// Needs its operands on one scale.
  AlignsInputs,
  /// Reads 8 bits and writes 8 bits on a scale of its own.
  Rescales,
  /// Is itself a change of representation.
  Converts,
  /// Has no integer form.
  StaysFloat,
};

/// An op that only compares its real operands, or picks among them. It works as
/// well on integers that share a scale.
template <typename Op>
class ComparesValues : public mlir::OpTrait::TraitBase<Op, ComparesValues> {};

/// An op that decides which other ops run, or how often.
template <typename Op>
class ControlsFlow : public mlir::OpTrait::TraitBase<Op, ControlsFlow> {};

/// An op whose gradient is zero wherever it has one.
template <typename Op>
class PiecewiseConstant
    : public mlir::OpTrait::TraitBase<Op, PiecewiseConstant> {};

/// How many products of any two 8-bit values a 32-bit sum can hold.
constexpr int64_t kMaxInt8Products = INT32_MAX / (255 * 255);

struct ContractionAxes {
  /// The summed channels, in the input and in the weights.
  int64_t input, weightsInput;
  /// The output channels, in the weights and in the result.
  int64_t weightsOutput, result;
};

/// Each list has one entry per spatial axis.
struct Window {
  /// Absent lists take their defaults. Call `verify` before anything else.
  Window(llvm::ArrayRef<int64_t> sizes, bool channelsFirst,
         std::optional<llvm::ArrayRef<int64_t>> strides = {},
         std::optional<llvm::ArrayRef<int64_t>> dilations = {},
         std::optional<llvm::ArrayRef<int64_t>> pads = {},
         bool ceilMode = false);

  mlir::LogicalResult verify(mlir::Operation *op) const;
  /// The shape of `op`'s result, with the channels of its input.
  mlir::FailureOr<Shape> inferShape(mlir::Operation *op) const;

  int64_t getRank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t getSpatialAxis(int64_t i) const { return i + 1 + channelsFirst; }
  int64_t getChannelAxis() const { return channelsFirst ? 1 : getRank() + 1; }
  int64_t getExtent(int64_t i) const {
    return (sizes[i] - 1) * dilations[i] + 1;
  }
  bool hasPadding() const;
  /// The padding before and after every axis of the input.
  std::pair<Shape, Shape> getTensorPadding() const;

  Shape sizes, strides, dilations, padsBefore, padsAfter;
  bool channelsFirst, ceilMode;
};

/// The indices that a slice takes from one axis. `size` may be dynamic.
struct Span {
  int64_t start, size, step;
};

/// The transpose of a tensor of `rank` from channels-first to channels-last.
Shape getChannelsLastPermutation(int64_t rank);

struct Interval {
  bool operator==(Interval other) const {
    return min == other.min && max == other.max;
  }

  int64_t min, max;
};

/// Bounds on stored integers: one for all, or one per channel of a per-axis
/// type.
struct StoredRange {
  static StoredRange ofStorage(mlir::Type type);

  Interval operator[](size_t channel) const {
    return channels[channels.size() > 1 ? channel : 0];
  }
  /// Bounds on all channels together.
  Interval getHull() const;
  /// The largest distance from 0.
  int64_t getMagnitude() const;
  /// The largest distance from the zero point, in one channel or in any.
  int64_t getReach(const QuantParams &params, size_t channel) const;
  int64_t getReach(const QuantParams &params) const;
  /// Whether `type` can store all of it.
  bool fits(mlir::Type type) const;

  llvm::SmallVector<Interval, 1> channels;
};

inline mlir::RankedTensorType getTensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

/// "2x?x3", for diagnostics.
std::string formatShape(llvm::ArrayRef<int64_t> shape);
/// The size that two dimensions agree on, if they can.
std::optional<int64_t> mergeDims(int64_t a, int64_t b);
/// Checks that `axes` are distinct, and below `rank`.
mlir::LogicalResult verifyAxes(mlir::Operation *op,
                               llvm::ArrayRef<int64_t> axes, int64_t rank);
/// Where `axes` are after a transpose.
Shape moveAxes(llvm::ArrayRef<int64_t> axes,
               llvm::ArrayRef<int64_t> permutation);
/// Checks that an attribute is an integer which `op`'s result can store.
mlir::LogicalResult verifyStoredValue(mlir::Operation *op, llvm::StringRef name,
                                      const llvm::APFloat &value);
mlir::FailureOr<Shape> inferBroadcastShape(mlir::Operation *op);
mlir::FailureOr<Shape> inferReducedShape(mlir::Operation *op,
                                         llvm::ArrayRef<int64_t> axes);
/// The same, for an op that picks an element of the axis.
mlir::FailureOr<Shape> inferIndexShape(mlir::Operation *op, int64_t axis);
/// How many elements of `input` lie along `axes`, if that is known.
std::optional<int64_t> countReduced(mlir::Value input,
                                    llvm::ArrayRef<int64_t> axes);
/// Checks that a conversion's two types have their scales on the same axis.
mlir::LogicalResult verifyScalesStayOnAxis(mlir::Operation *op);
mlir::LogicalResult verifyInferredShape(mlir::Operation *op);
/// Gives `op`'s results the shapes that its operands imply.
mlir::LogicalResult updateShape(mlir::Operation *op);

bool hasSameOrAllQuantizedElements(mlir::Operation *op);
bool hasPerAxisElements(mlir::Operation *op);

} // namespace qopt::qnn

#include "dialects/qnn/QnnInterfaces.h.inc"

namespace qopt::qnn {

/// `StaysFloat` for an op of another dialect.
QuantizationRule getQuantizationRule(mlir::Operation *op);

/// Whether an op that aligns its inputs can work on their stored integers.
bool hasAlignedScales(mlir::Operation *op);

/// Whether a quantized pool divides its sums in integers.
bool averagesInIntegers(mlir::Operation *pool);

/// The element type in which a quantized contraction sums its products.
QuantParams getAccumulatorParams(ContractionOpInterface op);
/// Whether a quantized contraction's result is its accumulator, unconverted.
bool returnsAccumulator(ContractionOpInterface op);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_QNNINTERFACES_H
