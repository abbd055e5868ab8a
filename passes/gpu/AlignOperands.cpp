#include "dialects/qnn/Elements.h"
#include "passes/gpu/ConvParts.h"
#include "passes/gpu/Passes.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numeric>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_ALIGNOPERANDSPASS
#include "passes/gpu/Passes.h.inc"

namespace {
using lower::Builder;
using lower::getSizes;
using simt::kVectorBytes;

Size alignBytes(const Size &bytes) {
  return divideUp(bytes, kVectorBytes) * kVectorBytes;
}

/// Cuts each line of `length` bytes into `count` pieces of `width`, which may
/// overlap: piece `i` begins at `start + i * step`.
struct Pieces {
  Size length, count, width;
  int64_t step, start;
};

/// Beyond the ends of a line it reads `fill`.
Value buildPieces(Builder &b, Value input, const Pieces &pieces, int64_t fill,
                  const Sizes &shape) {
  Size lines = kernel::getCount(input) / pieces.length;
  input = lower::buildReshape(b, input, {lines, pieces.length});
  auto read = [&](Builder &inner, ValueRange) -> Value {
    SmallVector<Value> position = lower::buildPosition(inner, 3);
    auto narrow = [&](Value index) {
      return Int{&inner, arith::IndexCastUIOp::create(inner, inner.getI32Type(),
                                                      index)};
    };
    Int first = narrow(position[1]) * pieces.step + pieces.start;
    Int at = first + narrow(position[2]);
    Value byte = tensor::ExtractOp::create(
        inner, input,
        ValueRange{position[0], at.atMost(pieces.length - 1).toIndex()});
    Value filler = arith::ConstantOp::create(
        inner, inner.getI8IntegerAttr(static_cast<int8_t>(fill)));
    return arith::SelectOp::create(inner, at < pieces.length, byte, filler);
  };
  Value result = lower::buildElementwise(b, {lines, pieces.count, pieces.width},
                                         b.getI8Type(), {}, read);
  return lower::buildReshape(b, result, shape);
}

/// Moves each run of `length` weights into a row of zeros, whose width ends
/// `shape`. `findStart` takes the number of the filter.
void spreadWeights(kernel::ConvOp op, int64_t length, ArrayRef<int64_t> shape,
                   function_ref<int64_t(int64_t)> findStart = nullptr) {
  qnn::ElementsView<int8_t> weights(op.getWeights());
  int64_t rows = op.getWeights().getNumElements() / length;
  std::vector<int8_t> spread(rows * shape.back());
  for (int64_t row : llvm::seq(rows)) {
    int64_t start = findStart ? findStart(row / (rows / shape.front())) : 0;
    for (int64_t i : llvm::seq(length))
      spread[row * shape.back() + start + i] = weights[row * length + i];
  }
  op.setWeightsAttr(qnn::makeElements(
      RankedTensorType::get(shape, op.getWeights().getElementType()), spread));
}

void mergeGroups(kernel::ConvOp op, const simt::ConvSizes &sizes,
                 int64_t merged) {
  qnn::Shape shape(op.getWeights().getShapedType().getShape());
  shape.back() *= merged;
  spreadWeights(op, sizes.channels, shape, [&](int64_t filter) {
    return filter / sizes.filters % merged * sizes.channels;
  });
  op.setGroups(sizes.groups / merged);
}

/// The taps along the last spatial axis become channels.
void unfoldLastAxis(Builder &b, kernel::ConvOp op, int64_t channels) {
  Sizes input = getSizes(op.getInput());
  qnn::Shape weights(op.getWeights().getShapedType().getShape());
  qnn::Shape strides(op.getStrides()), pads(op.getPads());
  size_t axis = strides.size();
  int64_t used = weights[axis] * channels;
  Pieces pieces{input[axis] * channels, getSizes(op.getInit())[axis],
                alignBytes(used), strides.back() * channels,
                -pads[axis - 1] * channels};
  input[axis] = pieces.count;
  input.back() = weights.back() = pieces.width.get();
  weights[axis] = strides.back() = 1;
  pads[axis - 1] = pads.back() = 0;
  op.getInputMutable().assign(
      buildPieces(b, op.getInput(), pieces, op.getInputZeroPoint(), input));
  spreadWeights(op, used, weights);
  op.setStrides(strides);
  op.setPads(pads);
}

void padChannels(Builder &b, kernel::ConvOp op, const simt::ConvSizes &sizes) {
  Sizes input = getSizes(op.getInput());
  qnn::Shape weights(op.getWeights().getShapedType().getShape());
  Pieces pieces{input.back(), sizes.groups, alignBytes(sizes.channels),
                sizes.channels, 0};
  weights.back() = pieces.width.get();
  input.back() = sizes.groups * pieces.width;
  op.getInputMutable().assign(buildPieces(b, op.getInput(), pieces, 0, input));
  spreadWeights(op, sizes.channels, weights);
}

LogicalResult alignConv(kernel::ConvOp op, PatternRewriter &rewriter) {
  simt::ConvSizes sizes(op);
  if (!op.hasPureTensorSemantics() ||
      !op.getWeights().getElementType().isInteger() || sizes.isDepthwise() ||
      kernel::isEmpty(op.getInput()))
    return rewriter.notifyMatchFailure(op, "it uses no tensor cores");
  if (sizes.channels % kVectorBytes == 0)
    return rewriter.notifyMatchFailure(op, "it is aligned");

  Builder b(op.getLoc(), rewriter);
  int64_t merged = kVectorBytes / std::gcd(kVectorBytes, sizes.channels);
  size_t rank = op.getStrides().size();
  rewriter.modifyOpInPlace(op, [&] {
    if (sizes.groups % merged == 0)
      mergeGroups(op, sizes, merged);
    else if (sizes.groups == 1 && sizes.channels <= kVectorBytes / 2 &&
             rank > 0 && op.getDilations().back() == 1)
      unfoldLastAxis(b, op, sizes.channels);
    else
      padChannels(b, op, sizes);
  });
  return success();
}

Value padDepth(Builder &b, Value matrices, int64_t zeroPoint) {
  Sizes shape = getSizes(matrices);
  Pieces pieces{shape.back(), 1, alignBytes(shape.back()), 0, 0};
  if (pieces.width == pieces.length)
    return matrices;
  shape.back() = pieces.width;
  return buildPieces(b, matrices, pieces, zeroPoint, shape);
}

LogicalResult alignMatMul(kernel::MatMulOp op, PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics() ||
      !op.getLhs().getType().getElementType().isInteger())
    return rewriter.notifyMatchFailure(op, "it uses no tensor cores");
  Builder b(op.getLoc(), rewriter);
  Value rhs = op.getRhsTransposed() ? op.getRhs()
                                    : lower::transposeMatrices(b, op.getRhs());
  rewriter.modifyOpInPlace(op, [&] {
    op.getLhsMutable().assign(padDepth(b, op.getLhs(), op.getLhsZeroPoint()));
    op.getRhsMutable().assign(padDepth(b, rhs, op.getRhsZeroPoint()));
    op.setRhsTransposed(true);
  });
  return success();
}

struct AlignOperandsPass final
    : impl::AlignOperandsPassBase<AlignOperandsPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(alignConv);
    patterns.add(alignMatMul);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
} // namespace qopt
