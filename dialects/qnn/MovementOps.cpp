#include "dialects/qnn/OpenSizes.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Reshapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace qopt::qnn {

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
  if (getType().getNumDynamicDims() > 1 && !findNotedSizes(getResult()))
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
  auto isSame = [&](Value source) {
    return source.getType() == getType() &&
           (getType().getNumDynamicDims() <= 1 ||
            findNotedSizes(source) == findNotedSizes(getResult()));
  };
  if (isSame(getInput()))
    return getInput();
  auto elements = dyn_cast_if_present<ElementsAttr>(adaptor.getInput());
  if (elements && getType().hasStaticShape())
    return retypeElements(elements, getType().clone(elements.getElementType()));
  if (auto producer = getInput().getDefiningOp<ReshapeOp>()) {
    if (isSame(producer.getInput()))
      return producer.getInput();
    getInputMutable().assign(producer.getInput());
    return getResult();
  }
  return foldShapeArithmetic(*this);
}

FailureOr<Shape> DynamicReshapeOp::inferShape() {
  FailureOr<Shape> shape = getRequestedShape(*this);
  if (failed(shape))
    return failure();
  bool isOpen = ShapedType::isDynamicShape(*shape);
  if (llvm::count(*shape, -1) > 1)
    return emitOpError("has more than one -1 in its shape");
  ArrayRef<int64_t> input = getInput().getType().getShape();
  for (auto [axis, size] : llvm::enumerate(*shape)) {
    bool copies = size == 0 && !getAllowZero();
    if ((size < -1 && !ShapedType::isDynamic(size)) ||
        (copies && axis >= input.size()))
      return emitOpError() << "has the invalid size " << size << " at axis "
                           << axis << " of its shape";
    if (copies)
      size = input[axis];
    else if (size == -1)
      size = ShapedType::kDynamic;
  }
  return isOpen ? shape : completeShape(*this, *shape);
}

LogicalResult DynamicReshapeOp::canonicalize(DynamicReshapeOp op,
                                             PatternRewriter &rewriter) {
  if (!getConstant(op.getShape()) || !followsFromCount(op.getType().getShape()))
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
  if (input == getInput())
    return foldShapeArithmetic(*this);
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
      !followsFromCount(op.getType().getShape()))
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
// SliceOp and DynamicSliceOp
//===----------------------------------------------------------------------===//

/// Without bounds, each sliced axis has a dynamic size.
template <typename Op>
static SmallVector<Span> resolveSpans(Op op,
                                      std::optional<ArrayRef<int64_t>> starts,
                                      std::optional<ArrayRef<int64_t>> ends) {
  SmallVector<Span> spans;
  for (int64_t size : op.getInput().getType().getShape())
    spans.push_back({0, size, 1});
  std::optional<ArrayRef<int64_t>> steps = op.getSteps();
  for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
    int64_t &size = spans[axis].size;
    if (!starts || !ends)
      size = ShapedType::kDynamic;
    if (ShapedType::isDynamic(size) || size == 0)
      continue;
    int64_t step = steps ? std::clamp((*steps)[i], -size, size) : 1;
    auto resolve = [&](int64_t index, int64_t lowest, int64_t highest) {
      return std::clamp(index < 0 ? index + size : index, lowest, highest);
    };
    int64_t highest = step > 0 ? size : size - 1;
    int64_t start = resolve((*starts)[i], 0, highest);
    int64_t end = resolve((*ends)[i], step > 0 ? 0 : -1, highest);
    spans[axis] = {
        start, std::max<int64_t>(0, llvm::divideCeilSigned(end - start, step)),
        step};
  }
  return spans;
}

template <typename Op>
static FailureOr<Shape> inferSliceShape(Op op, size_t numStarts,
                                        size_t numEnds) {
  size_t count = op.getAxes().size();
  std::optional<ArrayRef<int64_t>> steps = op.getSteps();
  if (numStarts != count || numEnds != count ||
      (steps && steps->size() != count))
    return op.emitOpError("needs one start, end and step per listed axis");
  if (steps && llvm::is_contained(*steps, 0))
    return op.emitOpError("has a step of 0");
  if (failed(verifyAxes(op, op.getAxes(), op.getInput().getType().getRank())))
    return failure();
  return llvm::map_to_vector(op.getSpans(),
                             [](Span span) { return span.size; });
}

template <typename Op>
static OpFoldResult foldSlice(Op op) {
  if (op.getInput().getType() == op.getType() &&
      op.getType().hasStaticShape() &&
      llvm::all_of(op.getSpans(), [](Span span) {
        return span.step > 0 && !ShapedType::isDynamic(span.size);
      }))
    return op.getInput();
  return foldShapeArithmetic(op);
}

SmallVector<Span> SliceOp::getSpans() {
  return resolveSpans(*this, getStarts(), getEnds());
}

FailureOr<Shape> SliceOp::inferShape() {
  return inferSliceShape(*this, getStarts().size(), getEnds().size());
}

OpFoldResult SliceOp::fold(FoldAdaptor) { return foldSlice(*this); }

void SliceOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxes(moveAxes(getAxes(), permutation));
}

SmallVector<Span> DynamicSliceOp::getSpans() {
  return resolveSpans(*this, getKnownIntegers(getStarts()),
                      getKnownIntegers(getEnds()));
}

FailureOr<Shape> DynamicSliceOp::inferShape() {
  return inferSliceShape(*this, getTensorType(getStarts()).getDimSize(0),
                         getTensorType(getEnds()).getDimSize(0));
}

OpFoldResult DynamicSliceOp::fold(FoldAdaptor) { return foldSlice(*this); }

void DynamicSliceOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxes(moveAxes(getAxes(), permutation));
}

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ConcatOp::inferShape() {
  if (getInputs().empty())
    return emitOpError("needs at least one operand");
  RankedTensorType first = getTensorType(getInputs().front());
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxes(*this, axis, first.getRank())))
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
  return foldShapeArithmetic(*this);
}

namespace {
struct DropEmptyOperands final : OpRewritePattern<ConcatOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(ConcatOp op,
                                PatternRewriter &rewriter) const override {
    auto filled = llvm::filter_to_vector(op.getInputs(), [&](Value input) {
      return getTensorType(input).getDimSize(op.getAxis()) != 0;
    });
    if (filled.empty() || filled.size() == op.getInputs().size())
      return rewriter.notifyMatchFailure(op, "no operand can go");
    rewriter.modifyOpInPlace(op, [&] { op.getInputsMutable().assign(filled); });
    return success();
  }
};
} // namespace

void ConcatOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                           MLIRContext *context) {
  patterns.addWithLabel<DropEmptyOperands>({"drop-empty-operands"}, context);
}

void ConcatOp::permuteAxes(ArrayRef<int64_t> permutation) {
  setAxis(invertPermutationVector(permutation)[getAxis()]);
}

} // namespace qopt::qnn
