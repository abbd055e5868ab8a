#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Recipe.h"
#include "passes/lower/LinalgBuilders.h"
#include "passes/lower/MatchPostOps.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_MATCHKERNELSPASS
#include "passes/lower/Passes.h.inc"

namespace {
using namespace lower;
using qnn::getTensorType;

/// The zero point and signedness with which a convolution reads its input.
struct InputEncoding {
  int64_t zeroPoint = 0;
  bool isUnsigned = false;
};

bool startsAtZero(linalg::LinalgOp op) {
  auto fill = op.getDpsInits()[0].getDefiningOp<linalg::FillOp>();
  return fill && getScalarConstant(fill.value()) == 0.0;
}

std::optional<ConvLoops> matchLoops(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumResults() != 1 ||
      op.hasIndexSemantics())
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  int64_t rank = static_cast<int64_t>(op.getNumReductionLoops()) - 1;
  int64_t numGroupLoops = op.getNumParallelLoops() - rank - 2;
  if (rank < 0 || rank > 3 || numGroupLoops < 0 || numGroupLoops > 1 ||
      maps[0].getNumResults() != op.getNumParallelLoops())
    return std::nullopt;
  // Reads off the coefficients, then checks that they rebuild the same maps.
  auto stepOf = [&](int64_t loop, int64_t axis) {
    SmallVector<int64_t> unit(op.getNumLoops(), 0);
    unit[loop] = 1;
    return maps[0].compose(unit)[axis];
  };
  ConvLoops loops;
  loops.grouped = numGroupLoops == 1;
  for (int64_t i : llvm::seq(rank)) {
    loops.strides.push_back(stepOf(1 + i, 1 + i));
    loops.dilations.push_back(stepOf(op.getNumParallelLoops() + i, 1 + i));
  }
  if (loops.getMaps(op.getContext()) != maps)
    return std::nullopt;
  return loops;
}

std::optional<InputEncoding> matchWidened(Value value, Value stored) {
  InputEncoding encoding;
  if (auto subtract = value.getDefiningOp<arith::SubIOp>()) {
    std::optional<double> zeroPoint = getScalarConstant(subtract.getRhs());
    if (!zeroPoint)
      return std::nullopt;
    encoding.zeroPoint = static_cast<int64_t>(*zeroPoint);
    value = subtract.getLhs();
  }
  Operation *extend = value.getDefiningOp();
  if (!isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extend) ||
      extend->getOperand(0) != stored ||
      stored.getType().getIntOrFloatBitWidth() > 16)
    return std::nullopt;
  encoding.isUnsigned = isa<arith::ExtUIOp>(extend);
  return encoding;
}

/// Matches a float product, or one of 8 or 16 bits with symmetric weights.
std::optional<InputEncoding> matchMultiplyAdd(Block &body) {
  Operation *add = body.getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(add) ||
      !llvm::is_contained(add->getOperands(), body.getArgument(2)))
    return std::nullopt;
  Operation *multiply =
      add->getOperand(add->getOperand(0) == body.getArgument(2))
          .getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(multiply))
    return std::nullopt;
  Type type = multiply->getResult(0).getType();
  if (type.isF32() &&
      llvm::equal(multiply->getOperands(), body.getArguments().take_front(2)))
    return InputEncoding();
  std::optional<InputEncoding> weights =
      matchWidened(multiply->getOperand(1), body.getArgument(1));
  if (!type.isInteger(32) || !weights || weights->isUnsigned ||
      weights->zeroPoint != 0)
    return std::nullopt;
  return matchWidened(multiply->getOperand(0), body.getArgument(0));
}

Sizes mergeAxes(Sizes shape, size_t first) {
  shape[first + 1] *= shape[first];
  shape.erase(shape.begin() + first);
  return shape;
}

/// Takes over the padding that `input` went through, where the kernel's own
/// padding means the same. Returns the amounts before, then after.
qnn::Shape absorbPadding(Value &input, const InputEncoding &encoding,
                         const qnn::Window &window) {
  qnn::Shape pads(2 * window.getRank(), 0);
  auto pad = input.getDefiningOp<tensor::PadOp>();
  if (!pad || !pad.getLow().empty() || !pad.getHigh().empty() ||
      getScalarConstant(pad.getConstantPaddingValue(), encoding.isUnsigned) !=
          static_cast<double>(encoding.zeroPoint))
    return pads;
  ArrayRef<int64_t> low = pad.getStaticLow(), high = pad.getStaticHigh();
  if (low.front() + low.back() + high.front() + high.back() != 0)
    return pads;
  // Libraries have no fast kernel for windows that see only padding.
  for (int64_t i : llvm::seq(window.getRank()))
    if (std::max(low[i + 1], high[i + 1]) >= window.getExtent(i))
      return pads;
  llvm::copy(high.slice(1, window.getRank()),
             llvm::copy(low.slice(1, window.getRank()), pads.begin()));
  input = pad.getSource();
  return pads;
}

/// Moves values and their zero point by half their type's range, from signed to
/// unsigned or back.
Value flipSignedness(Builder &b, Value input, InputEncoding &encoding) {
  int64_t half = int64_t{1}
                 << (getTensorType(input).getElementTypeBitWidth() - 1);
  encoding = {encoding.zeroPoint + (encoding.isUnsigned ? -half : half),
              !encoding.isUnsigned};
  // Flipping before any reshape lets this fuse with the op that wrote them.
  return buildReshape(b, buildSignFlip(b, skipReshapes(input)),
                      getSizes(input));
}

ElementsAttr widenToWords(ElementsAttr bytes) {
  qnn::ElementsView<int8_t> stored(bytes);
  std::vector<int16_t> words(bytes.getNumElements());
  for (auto [i, word] : llvm::enumerate(words))
    word = int16_t{stored[static_cast<int64_t>(i)]};
  return qnn::makeElements(cast<RankedTensorType>(bytes.getType())
                               .clone(IntegerType::get(bytes.getContext(), 16)),
                           words);
}

void setPostOps(kernel::ConvOp conv, const PostOps &postOps) {
  auto toFloat = [](double value) {
    return APFloat(static_cast<float>(value));
  };
  setLinearPostOps(conv, postOps);
  conv.setZeroPoint(static_cast<int32_t>(postOps.zeroPoint));
  conv.setResultUnsigned(postOps.isUnsigned);
  // Saturation needs no clamp.
  double lowest = -INFINITY, highest = INFINITY;
  if (getTensorType(postOps.result).getElementType().isInteger(8)) {
    lowest = (postOps.isUnsigned ? 0.0 : INT8_MIN) -
             static_cast<double>(postOps.zeroPoint);
    highest = lowest + UINT8_MAX;
  }
  if (postOps.min > lowest)
    conv.setMin(toFloat(postOps.min));
  if (postOps.max < highest)
    conv.setMax(toFloat(postOps.max));
}

void warnOfLoops(Operation *op, StringRef reason) {
  emitWarning(op->getLoc()) << "runs as slow generated loops, as " << reason;
}

void matchConv(linalg::GenericOp op, const ConvLoops &loops,
               const MatchKernelsPassOptions &options) {
  std::optional<InputEncoding> encoding = matchMultiplyAdd(*op.getBody());
  Value input = op.getInputs()[0];
  Type element = getElementTypeOrSelf(input),
       weightsElement = getElementTypeOrSelf(op.getInputs()[1]);
  bool hasWords = element.isInteger(16);
  if (!encoding || !startsAtZero(op) ||
      (hasWords ? !options.words : weightsElement != element))
    return warnOfLoops(
        op, "kernels need floats, or 8-bit values and constant weights");
  ElementsAttr weights = qnn::getConstant(skipReshapes(op.getInputs()[1]));
  if (!weights)
    return warnOfLoops(op, "its weights are not constant");
  if (weights.empty() || kernel::isEmpty(op.getResult(0)))
    return;

  if (weightsElement != element)
    weights = widenToWords(weights);
  RankedTensorType weightsType =
      getTensorType(op.getInputs()[1]).clone(element);
  Sizes inputShape = getSizes(input), resultShape = getSizes(op.getResult(0));
  int64_t groups = loops.grouped ? weightsType.getDimSize(0) : 1;
  if (loops.grouped) {
    weightsType =
        weightsType.clone(mergeAxes(weightsType.getShape(), 0).toShape());
    inputShape = mergeAxes(inputShape, inputShape.size() - 2);
    resultShape = mergeAxes(resultShape, resultShape.size() - 2);
  }

  // Post-ops compute in f32.
  bool isExact =
      options.keepEpilogues || (weightsType.getElementType().isInteger() &&
                                qnn::Recipe::ofModel(op).integerOnly);
  int64_t channels = weightsType.getDimSize(0);
  PostOps postOps = isExact ? getNoPostOps(op.getResult(0), channels)
                            : matchPostOps(op.getResult(0), channels);
  Operation *last = postOps.result.getDefiningOp();
  Builder b(op.getLoc(), last);
  if (getSizes(skipReshapes(input)) == inputShape)
    input = skipReshapes(input);
  input = buildReshape(b, input, inputShape);
  qnn::Window window(weightsType.getShape().slice(1, loops.strides.size()),
                     /*channelsFirst=*/false, loops.strides, loops.dilations);
  qnn::Shape pads = absorbPadding(input, *encoding, window);
  if (element.isInteger() && encoding->isUnsigned == hasWords)
    input = flipSignedness(b, input, *encoding);

  RankedTensorType resultType = getTensorType(postOps.result);
  Value init = postOps.residual
                   ? buildReshape(b, postOps.residual->tensor, resultShape)
                   : buildEmpty(b, resultShape, resultType.getElementType());
  auto conv = kernel::ConvOp::create(b, init.getType(), ValueRange{input, init},
                                     ArrayRef<NamedAttribute>());
  conv.setWeightsAttr(qnn::retypeElements(weights, weightsType));
  conv.setStrides(loops.strides);
  conv.setDilations(loops.dilations);
  conv.setPads(pads);
  conv.setGroups(groups);
  conv.setInputZeroPoint(static_cast<int32_t>(encoding->zeroPoint));
  setPostOps(conv, postOps);
  postOps.result.replaceAllUsesWith(
      buildReshape(b, conv.getResult(), getSizes(postOps.result)));
  eraseWithProducers(last);
}

void matchMatMul(linalg::LinalgOp op) {
  SmallVector<Value> inputs = op.getDpsInputs();
  bool isQuantized = inputs.size() == 4;
  auto fits = [&](Value value) {
    Type element = getElementTypeOrSelf(value);
    return isQuantized ? element.isInteger(8) : element.isF32();
  };
  RankedTensorType type = getTensorType(op->getResult(0));
  if (!fits(inputs[0]) || !fits(inputs[1]) ||
      type.getElementTypeBitWidth() != 32 || op.hasUserDefinedMaps() ||
      !startsAtZero(op) ||
      (isQuantized &&
       (!getScalarConstant(inputs[2]) || !getScalarConstant(inputs[3]))))
    return warnOfLoops(op, "kernels need floats, or bytes with one zero point");
  if (kernel::isEmpty(inputs[0]) || kernel::isEmpty(op->getResult(0)))
    return;

  Builder b(op.getLoc(), op);
  InputEncoding lhs, rhs;
  if (isQuantized) {
    lhs.zeroPoint = static_cast<int64_t>(*getScalarConstant(inputs[2]));
    rhs.zeroPoint = static_cast<int64_t>(*getScalarConstant(inputs[3]));
    inputs[0] = flipSignedness(b, inputs[0], lhs);
  }
  op->replaceAllUsesWith(kernel::MatMulOp::create(
      b, type, inputs[0], inputs[1], /*extras=*/ValueRange(),
      buildEmpty(b, getSizes(op->getResult(0)), type.getElementType()),
      static_cast<int32_t>(lhs.zeroPoint),
      static_cast<int32_t>(rhs.zeroPoint)));
  eraseWithProducers(op);
}

struct MatchKernelsPass final : impl::MatchKernelsPassBase<MatchKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    // A match erases its post-ops, which lie ahead of any walk. Otherwise it
    // erases only ops before its contraction, which the loop has passed.
    SmallVector<linalg::LinalgOp> contractions;
    getOperation().walk([&](linalg::LinalgOp op) {
      if (op.getNumReductionLoops() > 0 && op.hasPureTensorSemantics() &&
          kernel::hasSizes(op))
        contractions.push_back(op);
    });
    for (Operation *op : contractions) {
      if (isa<linalg::BatchMatmulOp, linalg::QuantizedBatchMatmulOp>(op))
        matchMatMul(cast<linalg::LinalgOp>(op));
      else if (auto generic = dyn_cast<linalg::GenericOp>(op))
        if (std::optional<ConvLoops> loops = matchLoops(generic))
          matchConv(generic, *loops, {keepEpilogues, words});
    }
  }
};
} // namespace
} // namespace qopt
