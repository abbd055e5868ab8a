// Writes layers, pools and norms in ops that have rules of differentiation.
// Windows are taken one axis at a time, which needs the fewest slices.

#include "passes/train/Gradients.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt::train {
namespace {

/// For each tap on spatial axis `i`, what it sees at every output position.
SmallVector<Expr> sliceTaps(qnn::WindowOpInterface op, Expr x, int64_t i,
                            int64_t axis, double fill) {
  qnn::Window window = op.getGeometry();
  int64_t outputs =
      qnn::getTensorType(op->getResult(0)).getDimSize(window.getSpatialAxis(i));
  int64_t missing = (outputs - 1) * window.strides[i] + window.getExtent(i) -
                    window.padsBefore[i] - x.getShape()[axis];
  x = x.pad(axis, window.padsBefore[i], std::max<int64_t>(missing, 0), fill);
  return llvm::map_to_vector(llvm::seq(window.sizes[i]), [&](int64_t tap) {
    return x.slice(axis,
                   {tap * window.dilations[i], outputs, window.strides[i]});
  });
}

template <typename Combiner>
Expr combineWindows(qnn::WindowOpInterface op, Expr x, double fill) {
  qnn::Window window = op.getGeometry();
  for (int64_t i : llvm::seq(window.getRank())) {
    SmallVector<Expr> taps =
        sliceTaps(op, x, i, window.getSpatialAxis(i), fill);
    x = taps.front();
    for (Expr tap : ArrayRef(taps).drop_front())
      x = x.combine<Combiner>(tap);
  }
  return x;
}

Expr expandAveragePool(qnn::AveragePoolOp op, Expr x) {
  qnn::Shape plane(x.getShape());
  plane[0] = plane[op.getGeometry().getChannelAxis()] = 1;
  // The pool itself says what it divides by.
  Expr ones = x.filled(plane, 1);
  Expr means = ones.apply<qnn::AveragePoolOp>(
      op.getWindow(), op.getStridesAttr(), op.getDilationsAttr(),
      op.getPadsAttr(), op.getCeilMode(), op.getChannelsFirst(),
      op.getCountPads());
  Expr counts = combineWindows<qnn::AddOp>(op, ones, 0).combine<qnn::MaxOp>(1);
  return combineWindows<qnn::AddOp>(op, x, 0) * (means / counts);
}

template <typename Reduction>
Expr expandGlobalPool(qnn::WindowOpInterface op, Expr x) {
  qnn::Window window = op.getGeometry();
  return x.apply<Reduction>(
      llvm::map_to_vector(llvm::seq(window.getRank()),
                          [&](int64_t i) { return window.getSpatialAxis(i); }));
}

/// `patches` is rows x taps x channels, and `filters` is outputs x taps x the
/// channels of a group.
Expr multiplyPatches(Expr patches, Expr filters, int64_t groups) {
  int64_t rows = patches.getShape()[0], taps = patches.getShape()[1];
  int64_t outputs = filters.getShape()[0], channels = filters.getShape()[2];
  int64_t depth = taps * channels;
  if (groups == 1)
    return patches.reshape({rows, depth})
        .times(filters.reshape({outputs, depth}).transposeMatrices());
  if (groups == outputs && channels == 1)
    return (patches * filters.reshape({outputs, taps}).transposeMatrices())
        .sum(1);
  return patches.reshape({rows, taps, groups, channels})
      .transpose({2, 0, 1, 3})
      .reshape({groups, rows, depth})
      .times(filters.reshape({groups, outputs / groups, depth})
                 .transposeMatrices())
      .swapAxes(0, 1);
}

Expr expandConv(qnn::ConvOp op, Expr x) {
  qnn::Window window = op.getGeometry();
  auto toLast = llvm::to_vector(llvm::seq(x.getRank()));
  if (window.channelsFirst)
    toLast = qnn::getChannelsLastPermutation(x.getRank());
  x = x.transpose(toLast);
  Expr filters = x.lift(op.getWeights()).transpose(toLast);
  int64_t channels = x.getShape().back();
  for (int64_t i : llvm::reverse(llvm::seq(window.getRank()))) {
    auto taps = llvm::map_to_vector(sliceTaps(op, x, i, i + 1, 0),
                                    [](Expr tap) { return tap.value; });
    x = x.lift(taps.size() == 1 ? taps.front()
                                : qnn::createConcat(x.getBuilder(), op.getLoc(),
                                                    taps, x.getRank() - 1));
  }
  qnn::Shape shape = applyPermutation(op.getType().getShape(), toLast);
  int64_t rows = ShapedType::getNumElements(x.getShape().drop_back());
  int64_t taps = ShapedType::getNumElements(window.sizes);
  Expr patches = x.reshape({rows, taps, channels});
  filters = filters.reshape({shape.back(), taps, filters.getShape().back()});
  Expr y = multiplyPatches(patches, filters, op.getNumGroups()).reshape(shape);
  if (op.getBias())
    y = y + op.getBias();
  return y.transpose(invertPermutationVector(toLast));
}

Expr expandDense(qnn::DenseOp op, Expr x) {
  ArrayRef<int64_t> shape = x.getShape();
  Expr rows =
      x.reshape({ShapedType::getNumElements(shape.drop_back()), shape.back()});
  Expr y = rows.times(x.lift(op.getWeights()).transposeMatrices())
               .reshape(op.getType().getShape());
  return op.getBias() ? y + op.getBias() : y;
}

Expr expandBatchNorm(qnn::BatchNormOp op, Expr x) {
  auto align = [&](Value vector) {
    return x.lift(qnn::alignWithAxis(x.getBuilder(), op.getLoc(), vector,
                                     op.getAxisAttr().getInt(), x.getRank()));
  };
  Expr deviation = (align(op.getVariance()) + op.getEpsilon().convertToDouble())
                       .apply<qnn::SqrtOp>();
  Expr normal = (x - align(op.getMean())) / deviation;
  Expr scaled = normal * align(op.getScale());
  return scaled + align(op.getBias());
}

Expr expandLayerNorm(qnn::LayerNormOp op, Expr x) {
  auto axes =
      llvm::to_vector(llvm::seq(op.getAxisAttr().getInt(), x.getRank()));
  Expr centred = x - x.apply<qnn::ReduceMeanOp>(axes);
  Expr variance = (centred * centred).apply<qnn::ReduceMeanOp>(axes);
  Expr deviation =
      (variance + op.getEpsilon().convertToDouble()).apply<qnn::SqrtOp>();
  return centred / deviation * op.getScale() + op.getBias();
}

} // namespace

void expandLayer(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Expr x(b, op->getOperand(0));
  std::optional<Expr> y =
      llvm::TypeSwitch<Operation *, std::optional<Expr>>(op)
          .Case([&](qnn::ConvOp conv) { return expandConv(conv, x); })
          .Case([&](qnn::DenseOp dense) { return expandDense(dense, x); })
          .Case([&](qnn::MaxPoolOp pool) {
            return combineWindows<qnn::MaxOp>(pool, x, -INFINITY);
          })
          .Case([&](qnn::AveragePoolOp pool) {
            return expandAveragePool(pool, x);
          })
          .Case([&](qnn::GlobalMaxPoolOp pool) {
            return expandGlobalPool<qnn::ReduceMaxOp>(pool, x);
          })
          .Case([&](qnn::GlobalAveragePoolOp pool) {
            return expandGlobalPool<qnn::ReduceMeanOp>(pool, x);
          })
          .Case([&](qnn::BatchNormOp norm) { return expandBatchNorm(norm, x); })
          .Case([&](qnn::LayerNormOp norm) { return expandLayerNorm(norm, x); })
          .Default([](Operation *) { return std::nullopt; });
  if (!y)
    return;
  op->getResult(0).replaceAllUsesWith(y->value);
  op->erase();
}

} // namespace qopt::train
