// The reshape and the slice are in MovementOps.cpp, beside their static forms.

#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Traits.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {

/// Keeps sums and products of sizes far from overflow.
static constexpr double kMaxSize = 0x1p40;

/// A size from arithmetic in which NaN stands for the unknown.
static FailureOr<int64_t> toSize(Operation *op, double size) {
  if (std::isnan(size))
    return ShapedType::kDynamic;
  if (size < 0 || size > kMaxSize)
    return op->emitOpError("gives an axis a negative or huge size");
  return static_cast<int64_t>(size);
}

static double fromSize(int64_t size) {
  return ShapedType::isDynamic(size) ? NAN : static_cast<double>(size);
}

/// The entries of operand 1, of which there must be `count`; NaN if unknown.
static FailureOr<SmallVector<double>> getEntries(Operation *op, size_t count) {
  Value vector = op->getOperand(1);
  int64_t length = getTensorType(vector).getDimSize(0);
  if (!mergeDims(length, static_cast<int64_t>(count)))
    return op->emitOpError()
           << "has " << length << " entries in its second operand, expected "
           << count;
  SmallVector<double> entries = getKnownNumbers(vector);
  entries.resize(count, NAN);
  return entries;
}

/// The input's shape, with `getSize(i, oldSize)` on `axes[i]`.
static FailureOr<Shape>
resizeAxes(Operation *op, ArrayRef<int64_t> axes,
           function_ref<double(size_t, double)> getSize) {
  Shape shape(getTensorType(op->getOperand(0)).getShape());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    FailureOr<int64_t> size = toSize(op, getSize(i, fromSize(shape[axis])));
    if (failed(size))
      return failure();
    shape[axis] = *size;
  }
  return shape;
}

FailureOr<Shape> BroadcastOp::inferShape() {
  FailureOr<Shape> target = getRequestedShape(*this);
  if (failed(target))
    return failure();
  ArrayRef<int64_t> input = getInput().getType().getShape();
  Shape shape;
  if (llvm::any_of(*target, [](int64_t size) { return fromSize(size) < 0; }) ||
      !OpTrait::util::getBroadcastedShape(input, *target, shape))
    return emitOpError() << "cannot broadcast " << formatShape(input)
                         << " with " << formatShape(*target);
  return shape;
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (!getType().hasStaticShape())
    return {};
  if (getInput().getType() == getType())
    return getInput();
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(adaptor.getInput()))
    return splat.resizeSplat(getType().clone(splat.getElementType()));
  return foldShapeArithmetic(*this);
}

FailureOr<Shape> RandomOp::inferShape() {
  FailureOr<Shape> shape = getRequestedShape(*this);
  if (succeeded(shape) &&
      llvm::any_of(*shape, [](int64_t size) { return fromSize(size) < 0; }))
    return emitOpError("has a negative size");
  return shape;
}

FailureOr<Shape> TileOp::inferShape() {
  Shape axes = llvm::to_vector(llvm::seq(getInput().getType().getRank()));
  FailureOr<SmallVector<double>> repeats = getEntries(*this, axes.size());
  if (failed(repeats))
    return failure();
  return resizeAxes(
      *this, axes, [&](size_t i, double size) { return size * (*repeats)[i]; });
}

//===----------------------------------------------------------------------===//
// ExtendOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ExtendOp::inferShape() {
  size_t count = getAxes().size();
  FailureOr<SmallVector<double>> amounts = getEntries(*this, 2 * count);
  if (failed(amounts) ||
      failed(verifyAxes(*this, getAxes(), getInput().getType().getRank())))
    return failure();
  bool hasSource = true;
  FailureOr<Shape> shape =
      resizeAxes(*this, getAxes(), [&](size_t i, double size) {
        double before = (*amounts)[i], after = (*amounts)[count + i];
        double kept = size + std::min(before, 0.0) + std::min(after, 0.0);
        if (kept < 0 || (kept == 0 && getMode() != BorderMode::Constant &&
                         std::max(before, after) > 0))
          hasSource = false;
        return size + before + after;
      });
  if (succeeded(shape) && !hasSource)
    return emitOpError("leaves too little of an axis to extend");
  return shape;
}

LogicalResult ExtendOp::verify() {
  if (isa<FloatType>(getType().getElementType()))
    return success();
  return verifyStoredValue(*this, "fill", getFill());
}

void ExtendOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxes(moveAxes(getAxes(), permutation));
}

double ExtendOp::getInjectedValue() {
  return getMode() == BorderMode::Constant && getFill().isFinite()
             ? getFill().convertToDouble()
             : 0;
}

void ExtendOp::quantizeAttributes(const QuantParams &params) {
  setFill(params.quantize(getFill()));
}

//===----------------------------------------------------------------------===//
// ResizeOp
//===----------------------------------------------------------------------===//

bool ResizeOp::hasSizes() {
  return getTensorType(getTarget()).getElementType().isInteger();
}

SmallVector<double> ResizeOp::getFactors() {
  SmallVector<double> factors = getKnownNumbers(getTarget());
  factors.resize(getAxes().size(), NAN);
  if (!hasSizes())
    return factors;
  for (auto [factor, axis] : llvm::zip(factors, getAxes()))
    factor /= fromSize(getInput().getType().getDimSize(axis));
  if (getAspect() == AspectPolicy::Stretch || factors.empty())
    return factors;
  double common = getAspect() == AspectPolicy::NotLarger
                      ? *llvm::min_element(factors)
                      : *llvm::max_element(factors);
  if (llvm::any_of(factors, [](double factor) { return std::isnan(factor); }))
    common = NAN;
  return SmallVector<double>(factors.size(), common);
}

FailureOr<Shape> ResizeOp::inferShape() {
  FailureOr<SmallVector<double>> target = getEntries(*this, getAxes().size());
  if (failed(target) ||
      failed(verifyAxes(*this, getAxes(), getInput().getType().getRank())))
    return failure();
  for (auto [entry, axis] : llvm::zip(*target, getAxes())) {
    // An empty axis, such as a batch of no images, can only stay empty.
    double size = fromSize(getInput().getType().getDimSize(axis));
    bool asksForEmpty =
        hasSizes() && entry == 0 && getAspect() == AspectPolicy::Stretch;
    if (asksForEmpty ? size > 0
                     : entry <= 0 || (size == 0 && hasSizes() && entry > 0))
      return emitOpError("needs positive sizes and factors");
  }
  SmallVector<double> factors = getFactors();
  return resizeAxes(*this, getAxes(), [&](size_t i, double size) -> double {
    if (!hasSizes())
      return std::floor(static_cast<float>(size * factors[i]));
    return getAspect() == AspectPolicy::Stretch ? (*target)[i]
                                                : std::round(size * factors[i]);
  });
}

LogicalResult ResizeOp::verify() {
  size_t bounds = getRegion() ? getRegion()->size() : 0;
  if (bounds !=
      (getCoordinates() == Coordinates::Crop ? 2 * getAxes().size() : 0))
    return emitOpError("needs two bounds per axis in its region if it crops, "
                       "and no region otherwise");
  bool isReal = isQuantized(getType()) ? QuantParams::of(getType()).width <= 16
                                       : getType().getElementType().isF32();
  if (getQuantizationRule() == QuantizationRule::StaysFloat && !isReal)
    return emitOpError("can only interpolate f32, or 16 quantized bits");
  return success();
}

void ResizeOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxes(moveAxes(getAxes(), permutation));
}

//===----------------------------------------------------------------------===//
// RangeOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> RangeOp::inferShape() {
  auto read = [](Value scalar) {
    SmallVector<double> entries = getKnownNumbers(scalar);
    return entries.size() == 1 ? entries[0] : NAN;
  };
  if (read(getStep()) == 0)
    return emitOpError("has a step of 0");
  double count =
      std::ceil((read(getLimit()) - read(getStart())) / read(getStep()));
  // A double may not tell two large integers apart.
  std::optional<Shape> start = getKnownIntegers(getStart()),
                       limit = getKnownIntegers(getLimit());
  if (start && limit && start->size() == 1 && limit->size() == 1)
    if (std::optional<int64_t> span =
            llvm::checkedSub((*limit)[0], (*start)[0]))
      count = std::ceil(static_cast<double>(*span) / read(getStep()));
  FailureOr<int64_t> size = toSize(*this, count < 0 ? 0 : count);
  if (failed(size))
    return failure();
  return Shape{*size};
}

} // namespace qopt::qnn
