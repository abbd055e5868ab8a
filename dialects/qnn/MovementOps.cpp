#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace qopt::qnn {

/// The entries of a vector that is a constant or a shape, some maybe dynamic.
static std::optional<Shape> getShapeEntries(Value vector) {
  if (getTensorType(vector).getRank() != 1 ||
      !getTensorType(vector).getElementType().isSignlessInteger(64))
    return std::nullopt;
  if (auto shapeOf = vector.getDefiningOp<ShapeOfOp>())
    return Shape(shapeOf.getInput().getType().getShape());
  return getConstantIntegers(vector);
}

static OpFoldResult foldToShapeEntries(RankedTensorType type,
                                       ArrayRef<int64_t> entries) {
  if (!type.hasStaticShape() || ShapedType::isDynamicShape(entries))
    return {};
  return DenseElementsAttr::get(type, entries);
}

/// Reads a small int64 constant at `offset + sum(index[i] * strides[i])`.
/// PyTorch computes a pad's amounts by slicing and transposing such a matrix.
static OpFoldResult foldStridedRead(Value input, RankedTensorType type,
                                    int64_t offset, ArrayRef<int64_t> strides) {
  constexpr int64_t kMaxEntries = 64;
  ElementsAttr constant = getConstant(input);
  if (!constant || constant.getNumElements() > kMaxEntries ||
      !type.getElementType().isSignlessInteger(64) || !type.hasStaticShape())
    return {};
  IntegerView entries(constant, /*isUnsigned=*/false);
  Shape resultStrides = computeStrides(type.getShape()), picked;
  for (int64_t i : llvm::seq(type.getNumElements()))
    picked.push_back(
        entries[offset + linearize(delinearize(i, resultStrides), strides)]);
  return DenseElementsAttr::get(type, ArrayRef(picked));
}

//===----------------------------------------------------------------------===//
// ReshapeOp and DynamicReshapeOp
//===----------------------------------------------------------------------===//

/// Settles the one dynamic dimension of `shape`, if the input's are all known.
static FailureOr<Shape> completeShape(Operation *op, Shape shape) {
  RankedTensorType input = getTensorType(op->getOperand(0));
  if (!input.hasStaticShape())
    return shape;
  std::optional<int64_t> known = 1;
  for (int64_t size : shape)
    if (known && !ShapedType::isDynamic(size))
      known = llvm::checkedMul(*known, size);
  int64_t total = input.getNumElements();
  int64_t *open = llvm::find(shape, ShapedType::kDynamic);
  if (!known || (open == shape.end() ? *known != total
                                     : *known == 0 || total % *known != 0))
    return op->emitOpError()
           << "cannot reshape " << formatShape(input.getShape()) << " to "
           << formatShape(shape);
  if (open != shape.end())
    *open = total / *known;
  return shape;
}

static void replaceWithReshape(Operation *op, PatternRewriter &rewriter) {
  auto reshape = ReshapeOp::create(
      rewriter, op->getLoc(), op->getResult(0).getType(), op->getOperand(0));
  reshape->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(op, reshape);
}

FailureOr<Shape> ReshapeOp::inferShape() {
  if (getType().getNumDynamicDims() > 1)
    return emitOpError("has more than one dynamic result dimension");
  return completeShape(*this, Shape(getType().getShape()));
}

LogicalResult ReshapeOp::verify() {
  RankedTensorType input = getInput().getType();
  if (!isPerAxis(input) || !isPerAxis(getType())) {
    if (input.getElementType() != getType().getElementType())
      return emitOpError("needs a result of its input's element type");
    return success();
  }
  QuantParams params = QuantParams::of(input);
  params.axis = QuantParams::of(getType()).axis;
  if (!input.hasStaticShape() ||
      input.getNumElements() != static_cast<int64_t>(params.getNumChannels()) ||
      params.toType(getContext()) != getType().getElementType())
    return emitOpError("can only move the per-axis scales of a vector");
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto elements = dyn_cast_if_present<ElementsAttr>(adaptor.getInput());
  if (elements && getType().hasStaticShape())
    return retypeElements(elements, getType().clone(elements.getElementType()));
  if (auto producer = getInput().getDefiningOp<ReshapeOp>()) {
    if (producer.getInput().getType() == getType())
      return producer.getInput();
    getInputMutable().assign(producer.getInput());
    return getResult();
  }
  return {};
}

FailureOr<Shape> DynamicReshapeOp::inferShape() {
  RankedTensorType shapeType = getTensorType(getShape());
  if (!shapeType.hasStaticShape())
    return emitOpError("needs a shape of known length");
  std::optional<Shape> shape = getConstantIntegers(getShape());
  if (!shape)
    return Shape(shapeType.getDimSize(0), ShapedType::kDynamic);
  if (llvm::count(*shape, -1) > 1)
    return emitOpError("has more than one -1 in its shape");
  ArrayRef<int64_t> input = getInput().getType().getShape();
  for (auto [axis, size] : llvm::enumerate(*shape)) {
    bool copies = size == 0 && !getAllowZero();
    if (size < -1 || (copies && axis >= input.size()))
      return emitOpError() << "has the invalid size " << size << " at axis "
                           << axis << " of its shape";
    if (copies)
      size = input[axis];
    else if (size == -1)
      size = ShapedType::kDynamic;
  }
  return completeShape(*this, *shape);
}

LogicalResult DynamicReshapeOp::canonicalize(DynamicReshapeOp op,
                                             PatternRewriter &rewriter) {
  if (!getConstant(op.getShape()) || op.getType().getNumDynamicDims() > 1)
    return rewriter.notifyMatchFailure(op, "the shape is still open");
  replaceWithReshape(op, rewriter);
  return success();
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> TransposeOp::inferShape() {
  ArrayRef<int64_t> shape = getInput().getType().getShape();
  if (!std::is_permutation(getPermutation().begin(), getPermutation().end(),
                           llvm::seq<int64_t>(shape.size()).begin(),
                           llvm::seq<int64_t>(shape.size()).end()))
    return emitOpError() << "needs a permutation of " << shape.size()
                         << " axes, not [" << getPermutation() << "]";
  return applyPermutation(shape, getPermutation());
}

LogicalResult TransposeOp::verify() {
  Type expected =
      permuteType(getInput().getType(), getPermutation()).getElementType();
  if (getType().getElementType() != expected)
    return emitOpError() << "needs the result element type " << expected;
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  Value input = getInput();
  Shape permutation(getPermutation());
  if (auto producer = input.getDefiningOp<TransposeOp>()) {
    input = producer.getInput();
    permutation = applyPermutation(producer.getPermutation(), permutation);
  }
  if (isIdentityPermutation(permutation) && input.getType() == getType())
    return input;
  if (input == getInput()) {
    if (!getConstant(input))
      return {};
    Shape strides = computeStrides(getInput().getType().getShape());
    return foldStridedRead(input, getType(), 0,
                           applyPermutation(strides, permutation));
  }
  getInputMutable().assign(input);
  setPermutation(permutation);
  return getResult();
}

/// A transpose that moves only axes of size 1 moves no data.
LogicalResult TransposeOp::canonicalize(TransposeOp op,
                                        PatternRewriter &rewriter) {
  RankedTensorType input = op.getInput().getType();
  Shape moved = llvm::filter_to_vector(
      op.getPermutation(), [&](int64_t i) { return input.getDimSize(i) != 1; });
  if (!llvm::is_sorted(moved) || isPerAxis(input) ||
      op.getType().getNumDynamicDims() > 1)
    return rewriter.notifyMatchFailure(op, "not a reshape");
  replaceWithReshape(op, rewriter);
  return success();
}

//===----------------------------------------------------------------------===//
// PadOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> PadOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  if (getLow().size() != shape.size() || getHigh().size() != shape.size())
    return emitOpError() << "needs low and high amounts for " << shape.size()
                         << " axes";
  for (auto [size, low, high] : llvm::zip(shape, getLow(), getHigh())) {
    if (std::min(low, high) < 0 || std::max(low, high) > INT32_MAX)
      return emitOpError("needs amounts from 0 to 2^31 - 1");
    if (!ShapedType::isDynamic(size))
      size += low + high;
  }
  return shape;
}

LogicalResult PadOp::verify() {
  if (isa<FloatType>(getType().getElementType()))
    return success();
  return verifyStoredValue(*this, "fill", getFill());
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  bool addsNothing =
      llvm::all_of(llvm::concat<const int64_t>(getLow(), getHigh()),
                   [](int64_t amount) { return amount == 0; });
  return addsNothing && getInput().getType() == getType() ? getInput()
                                                          : Value();
}

void PadOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setLow(applyPermutation(getLow(), permutation));
  setHigh(applyPermutation(getHigh(), permutation));
}

double PadOp::getInjectedValue() {
  // An infinite fill is a max pool's; the lowest stored value serves as well.
  return getFill().isFinite() ? getFill().convertToDouble() : 0;
}

void PadOp::quantizeAttributes(const QuantParams &params) {
  setFill(params.quantize(getFill()));
}

//===----------------------------------------------------------------------===//
// SliceOp
//===----------------------------------------------------------------------===//

SmallVector<SliceOp::Span> SliceOp::getSpans() {
  SmallVector<Span> spans;
  for (int64_t size : getInput().getType().getShape())
    spans.push_back({0, size, 1});
  std::optional<ArrayRef<int64_t>> steps = getSteps();
  for (auto [i, axis] : llvm::enumerate(getAxes())) {
    int64_t size = spans[axis].size;
    if (ShapedType::isDynamic(size) || size == 0)
      continue;
    int64_t step = steps ? std::clamp((*steps)[i], -size, size) : 1;
    auto resolve = [&](int64_t index, int64_t lowest, int64_t highest) {
      return std::clamp(index < 0 ? index + size : index, lowest, highest);
    };
    int64_t highest = step > 0 ? size : size - 1;
    int64_t start = resolve(getStarts()[i], 0, highest);
    int64_t end = resolve(getEnds()[i], step > 0 ? 0 : -1, highest);
    spans[axis] = {
        start, std::max<int64_t>(0, llvm::divideCeilSigned(end - start, step)),
        step};
  }
  return spans;
}

FailureOr<Shape> SliceOp::inferShape() {
  size_t count = getAxes().size();
  std::optional<ArrayRef<int64_t>> steps = getSteps();
  if (getStarts().size() != count || getEnds().size() != count ||
      (steps && steps->size() != count))
    return emitOpError("needs one start, end and step per listed axis");
  if (steps && llvm::is_contained(*steps, 0))
    return emitOpError("has a step of 0");
  for (int64_t axis : getAxes()) {
    if (failed(verifyAxis(*this, axis, getInput().getType().getRank())))
      return failure();
    if (llvm::count(getAxes(), axis) > 1)
      return emitOpError() << "lists axis " << axis << " twice";
  }
  return llvm::to_vector(
      llvm::map_range(getSpans(), [](Span span) { return span.size; }));
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  SmallVector<Span> spans = getSpans();
  if (getInput().getType() == getType() && getType().hasStaticShape() &&
      llvm::all_of(spans, [](Span span) { return span.step > 0; }))
    return getInput();
  if (getConstant(getInput()) && spans.size() > 1) {
    Shape strides = computeStrides(getInput().getType().getShape());
    int64_t offset = 0;
    for (auto [span, stride] : llvm::zip(spans, strides)) {
      offset += span.start * stride;
      stride *= span.step;
    }
    return foldStridedRead(getInput(), getType(), offset, strides);
  }
  std::optional<Shape> entries = getShapeEntries(getInput());
  if (!entries || ShapedType::isDynamic(spans[0].size))
    return {};
  Shape picked;
  for (int64_t i : llvm::seq(spans[0].size))
    picked.push_back((*entries)[spans[0].start + i * spans[0].step]);
  return foldToShapeEntries(getType(), picked);
}

void SliceOp::permuteAxes(ArrayRef<int64_t> permutation) {
  Shape moved = invertPermutationVector(permutation);
  setAxes(llvm::map_to_vector(getAxes(), [&](int64_t i) { return moved[i]; }));
}

//===----------------------------------------------------------------------===//
// GatherOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> GatherOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxis(*this, axis, getInput().getType().getRank())))
    return failure();
  int64_t size = shape[axis];
  for (int64_t index : getConstantIntegers(getIndices()).value_or(Shape()))
    if (!ShapedType::isDynamic(size) && (index < -size || index >= size))
      return emitOpError() << "has the index " << index
                           << " for an axis of size " << size;
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(),
               indices.end());
  return shape;
}

OpFoldResult GatherOp::fold(FoldAdaptor) {
  std::optional<Shape> entries = getShapeEntries(getInput());
  std::optional<Shape> picked = getConstantIntegers(getIndices());
  if (!entries || !picked)
    return {};
  auto size = static_cast<int64_t>(entries->size());
  for (int64_t &index : *picked) {
    if (index < -size || index >= size)
      return {};
    index = (*entries)[index < 0 ? index + size : index];
  }
  return foldToShapeEntries(getType(), *picked);
}

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ConcatOp::inferShape() {
  if (getInputs().empty())
    return emitOpError("needs at least one operand");
  RankedTensorType first = getTensorType(getInputs().front());
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxis(*this, axis, first.getRank())))
    return failure();
  Shape shape(first.getShape());
  for (Value input : getInputs().drop_front()) {
    ArrayRef<int64_t> next = getTensorType(input).getShape();
    bool fits = next.size() == shape.size();
    for (int64_t i = 0; fits && i < first.getRank(); ++i) {
      std::optional<int64_t> size = mergeDims(shape[i], next[i]);
      if (i == axis)
        size = ShapedType::isDynamicShape({shape[i], next[i]})
                   ? ShapedType::kDynamic
                   : shape[i] + next[i];
      fits = size.has_value();
      shape[i] = size.value_or(0);
    }
    if (!fits)
      return emitOpError() << "cannot join " << formatShape(first.getShape())
                           << " and " << formatShape(next) << " along axis "
                           << axis;
  }
  return shape;
}

LogicalResult ConcatOp::verify() {
  if (isPerAxis(getType()))
    return emitOpError("needs a result with one scale per tensor");
  return success();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1 && getInputs()[0].getType() == getType())
    return getInputs()[0];
  Shape joined;
  for (Value input : getInputs()) {
    std::optional<Shape> entries = getShapeEntries(input);
    if (!entries)
      return {};
    joined.append(*entries);
  }
  return foldToShapeEntries(getType(), joined);
}

void ConcatOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxis(invertPermutationVector(permutation)[getAxis()]);
}

} // namespace qopt::qnn
