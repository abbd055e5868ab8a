#include "dialects/qnn/Elements.h"
#include "passes/gpu/ConvParts.h"
#include "passes/gpu/Generators.h"
#include "passes/gpu/Passes.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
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

/// The next number of elements like those of `tensor` that fills whole vectors.
Size alignCount(const Size &count, Value tensor) {
  int64_t unit = kVectorBytes / simt::getElementBytes(tensor);
  return divideUp(count, unit) * unit;
}

Value buildFill(Builder &b, Value tensor, int64_t fill) {
  return arith::ConstantOp::create(
      b, getElementTypeOrSelf(tensor).isF32()
             ? TypedAttr(b.getF32FloatAttr(0))
             : b.getI8IntegerAttr(static_cast<int8_t>(fill)));
}

SmallVector<Int> buildNarrowPosition(Builder &b, size_t rank) {
  return llvm::map_to_vector(
      lower::buildPosition(b, static_cast<int64_t>(rank)), [&](Value index) {
        return Int{&b, arith::IndexCastUIOp::create(b, b.getI32Type(), index)};
      });
}

/// Cuts each line of `length` elements into `count` pieces, which may overlap:
/// piece `i` has the `used` elements from `start + i * step`.
struct Pieces {
  Size length, count, used;
  int64_t step, start;
};

/// Each piece is aligned. That, and what lies beyond a line, gives `fill`.
Value buildPieces(Builder &b, Value input, const Pieces &pieces, int64_t fill,
                  const Sizes &shape) {
  Size lines = kernel::getCount(input) / pieces.length;
  input = lower::buildReshape(b, input, {lines, pieces.length});
  auto read = [&](Builder &inner, ValueRange) -> Value {
    SmallVector<Int> position = buildNarrowPosition(inner, 3);
    Int at = position[1] * pieces.step + pieces.start + position[2];
    Value element = tensor::ExtractOp::create(
        inner, input,
        ValueRange{position[0].toIndex(),
                   at.atMost(pieces.length - 1).toIndex()});
    Value exists = arith::AndIOp::create(inner, at < pieces.length,
                                         position[2] < pieces.used);
    return arith::SelectOp::create(inner, exists, element,
                                   buildFill(inner, input, fill));
  };
  Value result = lower::buildElementwise(
      b, {lines, pieces.count, alignCount(pieces.used, input)},
      getElementTypeOrSelf(input), {}, read);
  return lower::buildReshape(b, result, shape);
}

template <typename T>
ElementsAttr scatterElements(ElementsAttr elements, ArrayRef<int64_t> shape,
                             function_ref<int64_t(int64_t)> findPlace) {
  qnn::ElementsView<T> values(elements);
  std::vector<T> scattered(ShapedType::getNumElements(shape));
  for (int64_t i : llvm::seq(elements.getNumElements()))
    scattered[findPlace(i)] = values[i];
  return qnn::makeElements(
      RankedTensorType::get(shape, elements.getElementType()), scattered);
}

/// Moves each weight to another place among zeros of `shape`.
void scatterWeights(kernel::ConvOp op, ArrayRef<int64_t> shape,
                    function_ref<int64_t(int64_t)> findPlace) {
  auto scatter = op.getWeights().getElementType().isF32()
                     ? scatterElements<float>
                     : scatterElements<int8_t>;
  op.setWeightsAttr(scatter(op.getWeights(), shape, findPlace));
}

/// Moves each run of `length` weights to the start of a row of `shape`.
void spreadWeights(kernel::ConvOp op, int64_t length, ArrayRef<int64_t> shape) {
  scatterWeights(op, shape, [&](int64_t i) {
    return i / length * shape.back() + i % length;
  });
}

void mergeGroups(kernel::ConvOp op, const simt::ConvSizes &sizes,
                 int64_t merged) {
  qnn::Shape shape(op.getWeights().getShapedType().getShape());
  shape.back() *= merged;
  scatterWeights(op, shape, [&](int64_t i) {
    int64_t row = i / sizes.channels, group = row / sizes.taps / sizes.filters;
    return row * shape.back() + group % merged * sizes.channels +
           i % sizes.channels;
  });
  op.setGroups(sizes.groups / merged);
}

/// One element of `tensor`. The elementwise ops that only it reads are computed
/// here, which saves their pass through memory.
Value buildElement(Builder &b, Value tensor, ArrayRef<Value> indices) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || !op->hasOneUse() || op.getNumResults() != 1 ||
      op.getNumReductionLoops() > 0 || op.hasIndexSemantics() ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
    return tensor::ExtractOp::create(b, tensor, indices);
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    mapping.map(
        op.getMatchingBlockArgument(input),
        op.isScalar(input)
            ? input->get()
            : buildElement(b, input->get(),
                           *affine::expandAffineMap(
                               b, b.getLoc(), op.getMatchingIndexingMap(input),
                               indices)));
  for (Operation &scalar : op.getBody()->without_terminator())
    b.clone(scalar, mapping);
  return mapping.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
}

/// The pixels of each stride become the channels of one pixel, and the padding
/// becomes part of the input.
void foldStrides(Builder &b, kernel::ConvOp op, int64_t channels) {
  Value input = op.getInput();
  Sizes before = getSizes(input), after = getSizes(op.getInit());
  qnn::Shape weights(op.getWeights().getShapedType().getShape());
  qnn::Shape taps(ArrayRef(weights).drop_front().drop_back()), block;
  ArrayRef<int64_t> strides = op.getStrides(), pads = op.getPads();
  size_t rank = strides.size();
  for (size_t i : llvm::seq(rank)) {
    block.push_back(std::min(strides[i], taps[i]));
    weights[i + 1] = llvm::divideCeilSigned(taps[i], strides[i]);
    after[i + 1] += weights[i + 1] - 1;
  }
  block.push_back(channels);
  int64_t used = computeProduct(block);
  after.back() = weights.back() = alignCount(used, input).get();
  qnn::Shape inBlock = computeStrides(block),
             inFilter = computeStrides(weights);

  op.getInputMutable().assign(lower::buildElementwise(
      b, after, getElementTypeOrSelf(input), {},
      [&](Builder &inner, ValueRange) -> Value {
        SmallVector<Int> position = buildNarrowPosition(inner, rank + 2);
        SmallVector<Value> indices = {position.front().toIndex()};
        Value exists = position.back() < used;
        for (size_t i : llvm::seq(rank)) {
          Int at = position[i + 1] * strides[i] +
                   position.back() / inBlock[i] % block[i] + -pads[i];
          exists = arith::AndIOp::create(inner, exists, at < before[i + 1]);
          indices.push_back(at.atMost(before[i + 1] - 1).toIndex());
        }
        indices.push_back((position.back() % channels).toIndex());
        return arith::SelectOp::create(
            inner, exists, buildElement(inner, input, indices),
            buildFill(inner, input, op.getInputZeroPoint()));
      }));
  scatterWeights(op, weights, [&](int64_t index) {
    int64_t place = index % channels;
    index /= channels;
    for (size_t i : llvm::reverse(llvm::seq(rank))) {
      int64_t tap = std::exchange(index, index / taps[i]) % taps[i];
      place +=
          tap / strides[i] * inFilter[i + 1] + tap % strides[i] * inBlock[i];
    }
    return place + index * inFilter.front();
  });
  op.setStrides(qnn::Shape(rank, 1));
  op.setPads(qnn::Shape(2 * rank, 0));
}

/// The taps along the last spatial axis become channels.
void unfoldLastAxis(Builder &b, kernel::ConvOp op, int64_t channels) {
  Sizes input = getSizes(op.getInput());
  qnn::Shape weights(op.getWeights().getShapedType().getShape());
  qnn::Shape strides(op.getStrides()), pads(op.getPads());
  size_t axis = strides.size();
  int64_t used = weights[axis] * channels;
  Pieces pieces{input[axis] * channels, getSizes(op.getInit())[axis], used,
                strides.back() * channels, -pads[axis - 1] * channels};
  input[axis] = pieces.count;
  input.back() = weights.back() = alignCount(used, op.getInput()).get();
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
  Pieces pieces{input.back(), sizes.groups, sizes.channels, sizes.channels, 0};
  weights.back() = alignCount(sizes.channels, op.getInput()).get();
  input.back() = sizes.groups * weights.back();
  op.getInputMutable().assign(buildPieces(b, op.getInput(), pieces, 0, input));
  spreadWeights(op, sizes.channels, weights);
}

LogicalResult alignConv(kernel::ConvOp op, PatternRewriter &rewriter) {
  simt::ConvSizes sizes(op);
  if (!op.hasPureTensorSemantics() || !sizes.usesTensorCores() ||
      kernel::isEmpty(op.getInput()))
    return rewriter.notifyMatchFailure(op, "it uses no tensor cores");
  if (sizes.isAligned())
    return rewriter.notifyMatchFailure(op, "it is aligned");

  Builder b(op.getLoc(), rewriter);
  int64_t merged = kVectorBytes / std::gcd(kVectorBytes, sizes.channels);
  auto isOne = [](int64_t number) { return number == 1; };
  bool isNarrow = sizes.groups == 1 && sizes.channels <= kVectorBytes / 2 &&
                  !op.getStrides().empty();
  rewriter.modifyOpInPlace(op, [&] {
    // A zero weight would not keep an infinity out of another group.
    if (sizes.elementBytes == 1 && sizes.groups % merged == 0)
      mergeGroups(op, sizes, merged);
    else if (isNarrow && llvm::all_of(op.getDilations(), isOne) &&
             !llvm::all_of(op.getStrides(), isOne))
      foldStrides(b, op, sizes.channels);
    else if (isNarrow && op.getDilations().back() == 1)
      unfoldLastAxis(b, op, sizes.channels);
    else
      padChannels(b, op, sizes);
  });
  return success();
}

Value padDepth(Builder &b, Value matrices, int64_t zeroPoint) {
  Sizes shape = getSizes(matrices);
  Pieces pieces{shape.back(), 1, shape.back(), 0, 0};
  shape.back() = alignCount(shape.back(), matrices);
  if (shape.back() == pieces.length)
    return matrices;
  return buildPieces(b, matrices, pieces, zeroPoint, shape);
}

LogicalResult alignMatMul(kernel::MatMulOp op, PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics() || !simt::usesTensorCores(op))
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
