// Raises convolutions, matrix products and pools, by the role of each loop.

#include "passes/raise/Raising.h"

using namespace mlir;

namespace qopt::raising {
namespace {
using qnn::getTensorType;

/// `y[rows, groups, positions, filters] +=
///     x[rows, groups, positions * strides + taps * dilations, channels] *
///     w[groups, filters, taps, channels]`. A pool has no filters, channels or
/// groups, and reads only the shape of `w`.
struct Layer {
  Combiner combiner;
  bool isPool;
  OpOperand *input, *weights;
  /// The loop of each axis. A window's axis counts as its position's.
  Loops inputLoops, weightsLoops, resultLoops;
  Loops rows, groups, positions, taps, channels, filters;
  qnn::Shape strides, dilations;
  SmallVector<int64_t> loopSizes;

  qnn::Shape getSizes(ArrayRef<int64_t> loops) const {
    qnn::Shape sizes;
    for (int64_t loop : loops)
      sizes.push_back(loopSizes[loop]);
    return sizes;
  }
  bool isChannelsFirst() const { return inputLoops.back() == positions.back(); }
};

Loops join(ArrayRef<Loops> groups) {
  Loops all;
  for (const Loops &group : groups)
    llvm::append_range(all, group);
  return all;
}

/// Reads `loop` or `loop * step`.
std::optional<std::pair<int64_t, int64_t>> matchStep(AffineExpr index) {
  int64_t step = 1;
  if (auto product = dyn_cast<AffineBinaryOpExpr>(index);
      product && index.getKind() == AffineExprKind::Mul) {
    auto factor = dyn_cast<AffineConstantExpr>(product.getRHS());
    step = factor ? factor.getValue() : 0;
    index = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(index);
  if (!loop || step < 1 || step > 1 << 20)
    return std::nullopt;
  return std::pair(int64_t{loop.getPosition()}, step);
}

bool addWindow(Layer &layer, AffineExpr index) {
  if (index.getKind() != AffineExprKind::Add)
    return false;
  auto position = matchStep(cast<AffineBinaryOpExpr>(index).getLHS());
  auto tap = matchStep(cast<AffineBinaryOpExpr>(index).getRHS());
  if (!position || !tap)
    return false;
  if (!llvm::is_contained(layer.resultLoops, position->first))
    std::swap(position, tap);
  layer.inputLoops.push_back(position->first);
  layer.positions.push_back(position->first);
  layer.strides.push_back(position->second);
  layer.taps.push_back(tap->first);
  layer.dilations.push_back(tap->second);
  return true;
}

/// Whether `a` and `b` list the same loops, each once.
bool isReordering(Loops a, Loops b) {
  llvm::sort(a);
  llvm::sort(b);
  return a == b && std::adjacent_find(a.begin(), a.end()) == a.end() &&
         !llvm::is_contained(a, kNoLoop);
}

bool assignRoles(linalg::LinalgOp op, Layer &layer) {
  std::optional<Loops> weights = getAxisLoops(op, *layer.weights);
  std::optional<Loops> result = getAxisLoops(op, *op.getDpsInitOperand(0));
  if (!weights || !result)
    return false;
  layer.weightsLoops = *weights;
  layer.resultLoops = *result;
  for (AffineExpr index : op.getMatchingIndexingMap(layer.input).getResults()) {
    auto plain = dyn_cast<AffineDimExpr>(index);
    if (!plain) {
      if (!addWindow(layer, index))
        return false;
      continue;
    }
    int64_t loop = plain.getPosition();
    layer.inputLoops.push_back(loop);
    (!llvm::is_contained(*weights, loop) ? layer.rows
     : llvm::is_contained(*result, loop) ? layer.groups
                                         : layer.channels)
        .push_back(loop);
  }
  for (int64_t loop : *result)
    if (!llvm::is_contained(layer.inputLoops, loop))
      layer.filters.push_back(loop);
  layer.loopSizes = op.getStaticLoopRanges();
  return isReordering(*result, join({layer.rows, layer.groups, layer.positions,
                                     layer.filters})) &&
         isReordering(*weights, join({layer.groups, layer.filters, layer.taps,
                                      layer.channels})) &&
         isReordering(join({*result, layer.taps, layer.channels}),
                      llvm::to_vector<4>(llvm::seq<int64_t>(op.getNumLoops())));
}

std::optional<Layer> matchLayer(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op->getNumResults() != 1 ||
      !isMemoryEffectFree(op))
    return std::nullopt;
  std::optional<Accumulation> accumulation = matchAccumulation(op, 0);
  if (!accumulation)
    return std::nullopt;
  auto product = accumulation->term.getDefiningOp<arith::MulFOp>();
  // Either input may be the one that a window moves over.
  for (unsigned first : {0U, 1U}) {
    Layer layer{};
    layer.combiner = accumulation->combiner;
    layer.input = op.getDpsInputOperand(first);
    layer.weights = op.getDpsInputOperand(1 - first);
    Value x = op.getMatchingBlockArgument(layer.input);
    Value w = op.getMatchingBlockArgument(layer.weights);
    layer.isPool = accumulation->term == x;
    bool multiplies = product && layer.combiner == Combiner::Sum &&
                      llvm::is_contained(product->getOperands(), x) &&
                      llvm::is_contained(product->getOperands(), w);
    if ((!layer.isPool && !multiplies) || !assignRoles(op, layer))
      continue;
    // With neither rows nor filters, it is a sum such as that of a variance.
    if (layer.isPool ? !layer.positions.empty() &&
                           layer.weightsLoops.size() == layer.taps.size()
                     : !layer.positions.empty() ||
                           (!layer.channels.empty() &&
                            !join({layer.rows, layer.filters}).empty()))
      return layer;
  }
  return std::nullopt;
}

/// The axes of a window op's operand or result, in the input's layout.
SmallVector<Loops> arrange(const Layer &layer, Loops first,
                           ArrayRef<int64_t> spatial, Loops channels) {
  SmallVector<Loops> groups = ungrouped(spatial);
  groups.insert(layer.isChannelsFirst() ? groups.begin() : groups.end(),
                std::move(channels));
  groups.insert(groups.begin(), std::move(first));
  return groups;
}

/// Gives `value`, which has one axis for each of `groups`, the result's axes.
Value restoreResult(Builder &b, const Layer &layer, Value value,
                    ArrayRef<Loops> groups) {
  Loops loops = join(groups);
  return regroup(
      b, qnn::createReshape(b, b.getLoc(), value, layer.getSizes(loops)), loops,
      ungrouped(layer.resultLoops));
}

struct WindowInput {
  Value value;
  /// Null if there is no padding.
  DenseI64ArrayAttr pads;
};

/// Padding that changes nothing is part of the layer, so that its fill, which
/// may be the lowest float, is in no calibrated range.
WindowInput absorbPadding(Builder &b, const Layer &layer, Value input) {
  auto pad = input.getDefiningOp<qnn::PadOp>();
  if (!pad || !isNeutral(layer.combiner,
                         static_cast<float>(pad.getFill().convertToDouble())))
    return {input, nullptr};
  qnn::Shape before, after;
  for (auto [loop, low, high] :
       llvm::zip(layer.inputLoops, pad.getLow(), pad.getHigh())) {
    if (llvm::is_contained(layer.positions, loop)) {
      before.push_back(low);
      after.push_back(high);
    } else if (low != 0 || high != 0) {
      return {input, nullptr};
    }
  }
  // A pool has no value for a window that lies wholly in its padding.
  for (auto [low, high, taps, dilation] :
       llvm::zip(before, after, layer.getSizes(layer.taps), layer.dilations))
    if (layer.isPool && std::max(low, high) > (taps - 1) * dilation)
      return {input, nullptr};
  before.append(after);
  return {pad.getInput(), b.getDenseI64ArrayAttr(before)};
}

/// linalg lets a result be smaller than its input allows.
Value dropSurplus(Builder &b, const Layer &layer, Value result) {
  qnn::Shape axes, ends = layer.getSizes(layer.positions);
  int64_t first = layer.isChannelsFirst() ? 2 : 1;
  if (getTensorType(result).getShape().slice(first, ends.size()) ==
      ArrayRef(ends))
    return result;
  llvm::append_range(axes, llvm::seq<int64_t>(first, first + ends.size()));
  return qnn::create<qnn::SliceOp>(b, b.getLoc(), result, axes,
                                   qnn::Shape(ends.size(), 0), ends,
                                   /*steps=*/nullptr);
}

/// Null for the default, which keeps the IR short.
DenseI64ArrayAttr getSteps(Builder &b, ArrayRef<int64_t> steps) {
  return ShapedType::getNumElements(steps) == 1 ? nullptr
                                                : b.getDenseI64ArrayAttr(steps);
}

Value buildConv(Builder &b, const Layer &layer) {
  auto [input, pads] = absorbPadding(b, layer, layer.input->get());
  Loops outputs = join({layer.groups, layer.filters});
  input = regroup(b, input, layer.inputLoops,
                  arrange(layer, layer.rows, layer.positions,
                          join({layer.groups, layer.channels})));
  Value weights = regroup(b, layer.weights->get(), layer.weightsLoops,
                          arrange(layer, outputs, layer.taps, layer.channels));
  int64_t groups = ShapedType::getNumElements(layer.getSizes(layer.groups));
  Value conv = qnn::create<qnn::ConvOp>(
      b, b.getLoc(), input, weights, /*bias=*/nullptr,
      getSteps(b, layer.strides), getSteps(b, layer.dilations), pads,
      groups > 1 ? b.getI64IntegerAttr(groups) : nullptr,
      layer.isChannelsFirst());
  return restoreResult(b, layer, dropSurplus(b, layer, conv),
                       arrange(layer, layer.rows, layer.positions, outputs));
}

Value buildPool(Builder &b, const Layer &layer) {
  WindowInput padded = absorbPadding(b, layer, layer.input->get());
  ArrayRef<int64_t> rows = layer.rows;
  size_t batchRank = rows.size() > 1 ? 1 : 0;
  SmallVector<Loops> groups =
      arrange(layer, Loops(rows.take_front(batchRank)), layer.positions,
              Loops(rows.drop_front(batchRank)));
  Value input = regroup(b, padded.value, layer.inputLoops, groups);
  qnn::Shape window = layer.getSizes(layer.taps);
  auto pool = [&](auto kind, Value source, auto... extra) {
    return dropSurplus(
        b, layer,
        qnn::create<decltype(kind)>(
            b, b.getLoc(), source, window, getSteps(b, layer.strides),
            getSteps(b, layer.dilations), padded.pads, /*ceil_mode=*/false,
            layer.isChannelsFirst(), extra...));
  };
  auto negate = [&](Value value) {
    return qnn::create<qnn::NegOp>(b, b.getLoc(), value);
  };
  Value result;
  if (layer.combiner == Combiner::Max) {
    result = pool(qnn::MaxPoolOp(), input);
  } else if (layer.combiner == Combiner::Min) {
    result = negate(pool(qnn::MaxPoolOp(), negate(input)));
  } else {
    Value count = qnn::createScalar(
        b, b.getLoc(), static_cast<float>(ShapedType::getNumElements(window)));
    result = qnn::create<qnn::MulOp>(
        b, b.getLoc(), pool(qnn::AveragePoolOp(), input, /*count_pads=*/true),
        count);
  }
  return restoreResult(b, layer, result, groups);
}

Value buildMatMul(Builder &b, const Layer &layer) {
  auto batched = [&](const Loops &rows, const Loops &columns) {
    SmallVector<Loops> groups = ungrouped(layer.groups);
    groups.append({rows, columns});
    return groups;
  };
  // Weights that are only repeated for each batch are one matrix.
  Value weights = layer.weights->get();
  Value single = stripBroadcast(weights);
  bool isOneMatrix = llvm::all_of(
      llvm::zip(layer.weightsLoops, getTensorType(single).getShape()),
      [&](auto axis) {
        auto [loop, size] = axis;
        return size == (llvm::is_contained(layer.groups, loop)
                            ? 1
                            : layer.loopSizes[loop]);
      });
  Value lhs = regroup(b, layer.input->get(), layer.inputLoops,
                      batched(layer.rows, layer.channels));
  Value rhs = isOneMatrix ? regroup(b, single, layer.weightsLoops,
                                    {layer.channels, layer.filters})
                          : regroup(b, weights, layer.weightsLoops,
                                    batched(layer.channels, layer.filters));
  return restoreResult(b, layer,
                       qnn::create<qnn::MatMulOp>(b, b.getLoc(), lhs, rhs),
                       batched(layer.rows, layer.filters));
}

} // namespace

bool isLayer(linalg::LinalgOp op) { return matchLayer(op).has_value(); }

LogicalResult raiseLayer(linalg::LinalgOp op, PatternRewriter &rewriter) {
  Layer layer = *matchLayer(op);
  if (layer.positions.size() > 3)
    return rewriter.notifyMatchFailure(op, "its window has over three axes");
  Builder b(op.getLoc(), rewriter);
  Value result = layer.isPool              ? buildPool(b, layer)
                 : layer.positions.empty() ? buildMatMul(b, layer)
                                           : buildConv(b, layer);
  rewriter.replaceOp(
      op, addInitialValue(b, layer.combiner, result, op.getDpsInits()[0]));
  return success();
}

} // namespace qopt::raising
