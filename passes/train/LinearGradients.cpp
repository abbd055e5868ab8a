// The gradients of ops that move elements, or combine them along axes.

#include "dialects/qnn/ResizedAxis.h"
#include "passes/train/Gradients.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt::train {
namespace {

Expr pullBackMatMul(qnn::MatMulOp, const Pullback &p) {
  Expr other = p.getOperand(1 - p.index).transposeMatrices();
  return p.index == 0 ? p.dy.times(other) : other.times(p.dy);
}

Expr pullBackTranspose(qnn::TransposeOp op, const Pullback &p) {
  return p.dy.transpose(invertPermutationVector(op.getPermutation()));
}

Expr pullBackPad(qnn::PadOp op, const Pullback &p) {
  Expr dx = p.dy;
  for (int64_t axis : llvm::seq(dx.getRank()))
    dx = dx.slice(axis, {op.getLow()[axis], p.x.getShape()[axis], 1});
  return dx;
}

Expr pullBackConcat(qnn::ConcatOp op, const Pullback &p) {
  int64_t axis = op.getAxisAttr().getInt(), start = 0;
  for (Value earlier : op.getInputs().take_front(p.index))
    start += qnn::getTensorType(earlier).getDimSize(axis);
  return p.dy.slice(axis, {start, p.x.getShape()[axis], 1});
}

/// Puts the elements of `span` back on an axis of `length`, among zeros.
Expr spread(Expr part, int64_t axis, qnn::Span span, int64_t length) {
  if (span.size > 1 && span.step < 0) {
    part = part.slice(axis, {span.size - 1, span.size, -1});
    span = {span.start + (span.size - 1) * span.step, span.size, -span.step};
  }
  if (span.size > 1 && span.step > 1) {
    qnn::Shape split(part.getShape()), merged = split;
    split.insert(split.begin() + axis + 1, 1);
    merged[axis] *= span.step;
    part =
        part.reshape(split)
            .pad(axis + 1, 0, span.step - 1)
            .reshape(merged)
            .slice(axis, {0, std::min(merged[axis], length - span.start), 1});
  }
  return part.pad(axis, span.start,
                  length - span.start - part.getShape()[axis]);
}

template <typename Op>
Expr pullBackSlice(Op op, const Pullback &p) {
  Expr dx = p.dy;
  for (auto [axis, span] : llvm::enumerate(op.getSpans()))
    dx = spread(dx, static_cast<int64_t>(axis), span, p.x.getShape()[axis]);
  return dx;
}

/// The filters that lead back from the outputs of `op` to its inputs.
Expr reverseFilters(qnn::ConvOp op, Expr filters) {
  qnn::Window window = op.getGeometry();
  for (int64_t i : llvm::seq(window.getRank()))
    if (int64_t taps = window.sizes[i]; taps > 1)
      filters = filters.slice(window.getSpatialAxis(i), {taps - 1, taps, -1});
  int64_t groups = op.getNumGroups(), axis = window.getChannelAxis();
  qnn::Shape split(filters.getShape()), merged = split;
  split[0] /= groups;
  split.insert(split.begin(), groups);
  merged[0] = groups * merged[axis];
  merged[axis] = split[1];
  return filters.reshape(split).swapAxes(1, axis + 1).reshape(merged);
}

/// For the input alone, which makes it a convolution too. Where the weights
/// vary, `expandLayer` has replaced the op.
Expr pullBackConv(qnn::ConvOp op, const Pullback &p) {
  qnn::Window window = op.getGeometry();
  Expr dy = p.dy;
  for (int64_t i : llvm::seq(window.getRank())) {
    int64_t axis = window.getSpatialAxis(i), reach = window.getExtent(i) - 1;
    int64_t length = p.x.getShape()[axis] + reach;
    dy = spread(dy, axis, {reach, dy.getShape()[axis], window.strides[i]},
                window.padsBefore[i] + length + window.padsAfter[i])
             .slice(axis, {window.padsBefore[i], length, 1});
  }
  return dy.apply<qnn::ConvOp>(
      reverseFilters(op, p.getOperand(1)).value, /*bias=*/Value(),
      /*strides=*/DenseI64ArrayAttr(), op.getDilationsAttr(),
      /*pads=*/DenseI64ArrayAttr(), op.getGroupsAttr(),
      op.getChannelsFirstAttr());
}

Expr pullBackTile(qnn::TileOp, const Pullback &p) {
  Expr dx = p.dy;
  for (int64_t axis : llvm::seq(dx.getRank())) {
    qnn::Shape own(dx.getShape());
    int64_t copies = own[axis] / p.x.getShape()[axis];
    own[axis] /= copies;
    qnn::Shape split = own;
    split.insert(split.begin() + axis, copies);
    dx = dx.reshape(split).sum(axis).reshape(own);
  }
  return dx;
}

Expr buildIntegers(Expr like, ArrayRef<int64_t> values) {
  ImplicitLocOpBuilder &b = like.getBuilder();
  return like.lift(
      qnn::createConstant(b, b.getLoc(), b.getI64TensorAttr(values)));
}

Expr buildFloats(Expr like, ArrayRef<float> values) {
  ImplicitLocOpBuilder &b = like.getBuilder();
  auto type = RankedTensorType::get(static_cast<int64_t>(values.size()),
                                    b.getF32Type());
  return like.lift(
      qnn::createConstant(b, b.getLoc(), DenseElementsAttr::get(type, values)));
}

/// Row `i` says which of `indices` name position `i`.
Expr buildOneHot(Expr indices, int64_t length) {
  Expr wrapped = indices + buildIntegers(indices, length);
  indices = (indices < buildIntegers(indices, 0)).select(wrapped, indices);
  Expr rows = buildIntegers(indices, llvm::to_vector(llvm::seq(length)));
  return rows.reshape({length, 1}).compare<qnn::EqualOp>(indices).select(1, 0);
}

/// A product runs on every target, but its matrix grows with both lengths.
constexpr int64_t kLargestMatrix = 1 << 22;

Expr multiplyAlong(Expr dy, int64_t axis, Expr matrix) {
  ArrayRef<int64_t> shape = dy.getShape();
  qnn::Shape own(shape);
  own[axis] = matrix.getShape().front();
  return matrix
      .times(dy.reshape(
          {ShapedType::getNumElements(shape.take_front(axis)), shape[axis],
           ShapedType::getNumElements(shape.drop_front(axis + 1))}))
      .reshape(own);
}

/// Adds each slice of `dy` along `axis` to the one that `indices` names, of
/// `length` in all.
Expr scatterAlong(Expr dy, int64_t axis, Expr indices, int64_t length) {
  ImplicitLocOpBuilder &b = dy.getBuilder();
  qnn::Shape own(dy.getShape());
  int64_t count = std::exchange(own[axis], length);
  indices = indices.lift(qnn::createWithElementType<qnn::CastOp>(
      b, b.getLoc(), b.getI64Type(), indices.value));
  if (count * length <= kLargestMatrix)
    return multiplyAlong(dy, axis, buildOneHot(indices.reshape(count), length));
  std::swap(own[0], own[axis]);
  Expr tuples = indices.reshape({count, 1}), updates = dy.swapAxes(0, axis);
  return dy.filled(own, 0)
      .apply<qnn::ScatterNdOp>(tuples.value, updates.value, qnn::Update::Add)
      .swapAxes(0, axis);
}

Expr pullBackGather(qnn::GatherOp op, const Pullback &p) {
  int64_t axis = op.getAxisAttr().getInt();
  qnn::Shape flat(p.x.getShape());
  flat[axis] = op.getIndices().getType().getNumElements();
  return scatterAlong(p.dy.reshape(flat), axis,
                      p.dy.lift(Value(op.getIndices())), p.x.getShape()[axis]);
}

Expr pullBackGatherElements(qnn::GatherElementsOp op, const Pullback &p) {
  return p.x.filled(p.x.getShape(), 0)
      .apply<qnn::ScatterElementsOp>(op.getIndices(), p.dy.value,
                                     qnn::Update::Add, op.getAxis());
}

Expr pullBackGatherNd(qnn::GatherNdOp op, const Pullback &p) {
  return p.x.filled(p.x.getShape(), 0)
      .apply<qnn::ScatterNdOp>(op.getIndices(), p.dy.value, qnn::Update::Add);
}

/// For a scatter that replaces or adds. `axis` is the attribute that it shares
/// with `Gather`, if any.
template <typename Gather, typename Op, typename... Axis>
Expr pullBackScatter(Op op, const Pullback &p, Axis... axis) {
  if (p.index == 2)
    return p.dy.apply<Gather>(op.getIndices(), (axis + ... + uint64_t{0}));
  if (op.getReduction() == qnn::Update::Add)
    return p.dy;
  return p.dy.apply<Op>(
      op.getIndices(),
      p.x.filled(op.getUpdates().getType().getShape(), 0).value,
      qnn::Update::Replace, axis...);
}

Expr pullBackScatterElements(qnn::ScatterElementsOp op, const Pullback &p) {
  return pullBackScatter<qnn::GatherElementsOp>(op, p, op.getAxis());
}

Expr pullBackScatterNd(qnn::ScatterNdOp op, const Pullback &p) {
  return pullBackScatter<qnn::GatherNdOp>(op, p);
}

/// Extending the positions shows where each element came from. They count
/// from 1, which leaves 0 for the fill.
Expr pullBackExtend(qnn::ExtendOp op, const Pullback &p) {
  auto count = static_cast<int64_t>(op.getAxes().size());
  Expr dx = p.dy;
  for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
    int64_t length = p.x.getShape()[axis];
    Expr amounts =
        p.getOperand(1).slice(0, {static_cast<int64_t>(i), 2, count});
    Expr sources =
        buildIntegers(dx, llvm::to_vector(llvm::seq<int64_t>(1, length + 1)))
            .apply<qnn::ExtendOp>(amounts.value, ArrayRef<int64_t>{0},
                                  op.getMode(), APFloat(0.0));
    dx =
        scatterAlong(dx, axis, sources, length + 1).slice(axis, {1, length, 1});
  }
  return dx;
}

/// The transpose of `filter`, on an axis that had `length` inputs.
Expr pullBackFilter(Expr dy, int64_t axis,
                    const qnn::ResizedAxis::Filter &filter, int64_t length) {
  int64_t count = dy.getShape()[axis];
  if (count * length <= kLargestMatrix) {
    std::vector<float> matrix(length * count);
    for (auto [i, index, weight] :
         llvm::enumerate(filter.indices, filter.weights))
      matrix[index * count + i / filter.taps] += weight;
    return multiplyAlong(dy, axis,
                         buildFloats(dy, matrix).reshape({length, count}));
  }
  dy = dy.swapAxes(0, axis);
  qnn::Shape apart(dy.getShape()), stacked = apart, along(dy.getRank() + 1, 1);
  apart.insert(apart.begin() + 1, 1);
  stacked[0] *= filter.taps;
  along[0] = count;
  along[1] = filter.taps;
  Expr shares =
      dy.reshape(apart) * buildFloats(dy, filter.weights).reshape(along);
  return scatterAlong(shares.reshape(stacked), 0,
                      buildIntegers(dy, filter.indices), length)
      .swapAxes(0, axis);
}

Expr pullBackResize(qnn::ResizeOp op, const Pullback &p) {
  Expr dx = p.dy;
  for (size_t i : llvm::seq(op.getAxes().size()))
    if (auto axis = qnn::ResizedAxis::of(op, i); !axis.changesNothing())
      dx = pullBackFilter(dx, axis.index, axis.findFilter(op), axis.inputSize);
  return dx;
}

Expr pullBackMean(qnn::ReduceMeanOp op, const Pullback &p) {
  int64_t count = qnn::countReduced(op.getInput(), op.getAxes()).value_or(1);
  return (p.dy / static_cast<double>(count)).broadcast(p.x.getShape());
}

Expr pullBackExtreme(const Pullback &p) {
  Expr winners = p.x.compare<qnn::EqualOp>(p.y).select(1, 0);
  return p.dy / winners.sumTo(p.y.getShape()) * winners;
}

Expr pullBackTopK(qnn::TopKOp op, const Pullback &p) {
  ArrayRef<int64_t> shape = p.x.getShape();
  int64_t axis = op.getAxisAttr().getInt(), length = shape[axis];
  qnn::Shape taken = {ShapedType::getNumElements(shape.take_front(axis)),
                      p.y.getShape()[axis], 1,
                      ShapedType::getNumElements(shape.drop_front(axis + 1))};
  Expr places = buildIntegers(p.x, llvm::to_vector(llvm::seq(length)))
                    .reshape({length, 1});
  Expr isSource = p.x.lift(Value(op.getIndices()))
                      .reshape(taken)
                      .compare<qnn::EqualOp>(places);
  return isSource.select(p.dy.reshape(taken), 0).sum(1).reshape(shape);
}

Expr pullBackCumSum(qnn::CumSumOp op, const Pullback &p) {
  return p.dy.apply<qnn::CumSumOp>(op.getAxis(), op.getExclusive(),
                                   !op.getReverse());
}

Expr pullBackSoftmax(qnn::SoftmaxOp op, const Pullback &p) {
  return (p.dy - (p.dy * p.y).sum(op.getAxisAttr().getInt())) * p.y;
}

} // namespace

void addLinearGradients(GradientRules &rules) {
  rules.add<qnn::ReshapeOp, qnn::DynamicReshapeOp>(
      [](const Pullback &p) { return p.dy.reshape(p.x.getShape()); });
  rules.add<qnn::BroadcastOp>([](const Pullback &p) { return p.dy; });
  rules.add<qnn::ReduceSumOp>(
      [](const Pullback &p) { return p.dy.broadcast(p.x.getShape()); });
  rules.add<qnn::ReduceMaxOp, qnn::ReduceMinOp>(pullBackExtreme);
  rules.add(pullBackConcat);
  rules.add(pullBackConv);
  rules.add(pullBackCumSum);
  rules.add(pullBackExtend);
  rules.add(pullBackGather);
  rules.add(pullBackGatherElements);
  rules.add(pullBackGatherNd);
  rules.add(pullBackMatMul);
  rules.add(pullBackMean);
  rules.add(pullBackPad);
  rules.add(pullBackResize);
  rules.add(pullBackScatterElements);
  rules.add(pullBackScatterNd);
  rules.add(pullBackSlice<qnn::DynamicSliceOp>);
  rules.add(pullBackSlice<qnn::SliceOp>);
  rules.add(pullBackSoftmax);
  rules.add(pullBackTile);
  rules.add(pullBackTopK);
  rules.add(pullBackTranspose);
}

} // namespace qopt::train
