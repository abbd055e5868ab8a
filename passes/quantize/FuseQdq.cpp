#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Qdq.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSEQDQPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::getTensorType;
using qnn::QuantizationRule;
using qnn::QuantParams;

/// The quantized tensor that `value` is the real form of, or null.
Value getQuantized(Value value) {
  auto dequantize = value.getDefiningOp<qnn::DequantizeOp>();
  return dequantize ? dequantize.getInput() : nullptr;
}

bool isPerTensorBytes(Value quantized) {
  return quantized && !qnn::isPerAxis(quantized.getType()) &&
         QuantParams::of(quantized).width <= 8;
}

/// Replaces `op` by a copy on `operands`, whose result is dequantized.
void computeQuantized(PatternRewriter &rewriter, Operation *op,
                      ValueRange operands,
                      function_ref<Type(Operation *)> getElementType) {
  Operation *copy = rewriter.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(getTensorType(result).clone(getElementType(copy)));
  rewriter.replaceOpWithNewOp<qnn::DequantizeOp>(op, op->getResult(0).getType(),
                                                 result);
}

/// The lowest stored value serves a max pool as well as minus infinity does.
bool padsForMaxPool(Operation *op) {
  auto pad = dyn_cast<qnn::PadOp>(op);
  return pad && pad.getFill().isNegInfinity() &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<qnn::MaxPoolOp>);
}

bool staysOnGrid(Operation *op) {
  return padsForMaxPool(op) ||
         llvm::TypeSwitch<Operation *, bool>(op)
             .Case<qnn::PadOp, qnn::ExtendOp>(
                 [](auto pad) { return pad.getFill().isZero(); })
             .Default(!isa<qnn::RealAttributesOpInterface>(op));
}

/// op(dequantize(x)) -> dequantize(op(x)), for an op that selects values.
LogicalResult sinkDequantize(qnn::QuantizableOpInterface op,
                             PatternRewriter &rewriter) {
  if (op.getQuantizationRule() != QuantizationRule::KeepsScale)
    return failure();
  Value input = getQuantized(op->getOperand(0));
  auto transpose = dyn_cast<qnn::TransposeOp>(*op);
  if (!isPerTensorBytes(input) &&
      !(input && transpose && QuantParams::of(input).width <= 8))
    return rewriter.notifyMatchFailure(op, "its input has no one 8-bit scale");
  if (!staysOnGrid(op))
    return rewriter.notifyMatchFailure(op,
                                       "it may write a value between steps");

  SmallVector<Value> operands(op->getOperands());
  operands[0] = input;
  computeQuantized(rewriter, op, operands, [&](Operation *copy) {
    if (auto injects = dyn_cast<qnn::RealAttributesOpInterface>(copy))
      injects.quantizeAttributes(QuantParams::of(input));
    RankedTensorType type = getTensorType(input);
    return (transpose ? qnn::permuteType(type, transpose.getPermutation())
                      : type)
        .getElementType();
  });
  return success();
}

/// Why a layer on two dequantized operands must multiply floats, or nothing.
StringRef findObstacle(qnn::ContractionOpInterface layer,
                       const QuantParams &input, const QuantParams &weights) {
  if (input.axis || input.width > 8 || weights.width > 8)
    return "it needs 8-bit operands, and an input with one scale";
  if (weights.axis.value_or(layer.getAxes().weightsOutput) !=
      layer.getAxes().weightsOutput)
    return "its weights' scales are not per output channel";
  if (getTensorType(layer.getWeights()).hasStaticShape() &&
      layer.getReductionSize() > qnn::kMaxInt8Products)
    return "its sums could overflow 32 bits";
  for (double scale : weights.scales)
    if (!std::isnormal(static_cast<float>(scale * input.getScale())))
      return "the product of its scales is out of range";
  return "";
}

StringRef findObstacle(qnn::ContractionOpInterface layer) {
  return findObstacle(layer, QuantParams::of(getQuantized(layer.getInput())),
                      QuantParams::of(getQuantized(layer.getWeights())));
}

bool asksForIntegers(qnn::ContractionOpInterface layer) {
  return getQuantized(layer.getInput()) && getQuantized(layer.getWeights()) &&
         !qnn::isWeightOnly(layer);
}

/// Whether `bias` can be added to the accumulator as it is.
bool isOnAccumulatorScale(Value bias, Value input, Value weights) {
  if (!bias || !QuantParams::of(bias).isAccumulator())
    return false;
  QuantParams own = QuantParams::of(bias), product = QuantParams::of(weights);
  return llvm::all_of(
      llvm::seq(std::max(own.getNumChannels(), product.getNumChannels())),
      [&](size_t c) {
        double expected =
            product.getScale(c) * QuantParams::of(input).getScale();
        return std::abs(own.getScale(c) - expected) <= 0x1p-22 * expected;
      });
}

LogicalResult fuseLayer(qnn::ContractionOpInterface layer,
                        PatternRewriter &rewriter) {
  if (!asksForIntegers(layer) || !findObstacle(layer).empty())
    return rewriter.notifyMatchFailure(layer, "it has no int8 form");
  SmallVector<Value> operands = {getQuantized(layer.getInput()),
                                 getQuantized(layer.getWeights())};
  if (Value bias = layer.getBias()) {
    if (isOnAccumulatorScale(getQuantized(bias), operands[0], operands[1])) {
      operands.push_back(getQuantized(bias));
    } else {
      rewriter.modifyOpInPlace(layer, [&] {
        qnn::detachBias(rewriter, cast<qnn::BiasOpInterface>(*layer));
      });
      rewriter.setInsertionPoint(layer);
    }
  }
  computeQuantized(rewriter, layer, operands, [&](Operation *copy) {
    return qnn::getAccumulatorParams(cast<qnn::ContractionOpInterface>(copy))
        .toType(copy->getContext());
  });
  return success();
}

/// quantize(dequantize(x)) -> x, if both types say the same. That keeps the
/// bits of a sum that a float would lose.
LogicalResult cancelConversions(qnn::QuantizeOp quantize,
                                PatternRewriter &rewriter) {
  Value source = getQuantized(quantize.getInput());
  if (!source)
    return rewriter.notifyMatchFailure(quantize, "its input is float");
  QuantParams from = QuantParams::of(source),
              to = QuantParams::of(quantize.getType());
  if (source.getType() == quantize.getType())
    rewriter.replaceOp(quantize, source);
  else if (from.isAccumulator() && to.isAccumulator() && !to.axis &&
           llvm::all_of(from.scales,
                        [&](double x) { return x == to.getScale(); }))
    rewriter.replaceOpWithNewOp<qnn::ReinterpretOp>(quantize,
                                                    quantize.getType(), source);
  else
    return rewriter.notifyMatchFailure(quantize, "it changes the values");
  return success();
}

/// quantize(op(dequantize(x), ...)) -> op(x, ...), for a pool or a concat. An
/// add needs no such help, as its conversions fuse into one loop.
LogicalResult absorbQuantize(qnn::QuantizeOp quantize,
                             PatternRewriter &rewriter) {
  Operation *op = quantize.getInput().getDefiningOp();
  if (!op || !op->hasOneUse() || !isPerTensorBytes(quantize) ||
      isa<qnn::ElementwiseOpInterface>(op) ||
      !llvm::is_contained(
          {QuantizationRule::Rescales, QuantizationRule::AlignsInputs},
          qnn::getQuantizationRule(op)))
    return rewriter.notifyMatchFailure(quantize, "its input has no int8 form");
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), getQuantized);
  if (!llvm::all_of(operands, isPerTensorBytes))
    return rewriter.notifyMatchFailure(quantize, "an operand is float");
  Operation *copy = rewriter.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(quantize.getType());
  rewriter.replaceOp(quantize, copy);
  return success();
}

/// A range of under 8 bits comes as a quantize to bytes, and then a clip of the
/// integers. A type with that range says the same, and fuses with its source.
bool absorbStoredClip(qnn::ReinterpretOp op) {
  if (!qnn::isQuantized(op.getType()) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<qnn::DequantizeOp>))
    return false;
  QuantParams params = QuantParams::of(op.getType());
  Operation *source = op.getInput().getDefiningOp();
  for (; isa_and_present<qnn::MinOp, qnn::MaxOp>(source);
       source = source->getOperand(0).getDefiningOp()) {
    auto bound = qnn::getConstantIntegers(source->getOperand(1));
    if (!bound || bound->size() != 1)
      return false;
    if (isa<qnn::MinOp>(source))
      params.max = std::min(params.max, bound->front());
    else
      params.min = std::max(params.min, bound->front());
  }
  auto stored = dyn_cast_if_present<qnn::ReinterpretOp>(source);
  auto quantize =
      stored ? stored.getInput().getDefiningOp<qnn::QuantizeOp>() : nullptr;
  // Padding needs the zero point to be in range.
  if (!quantize || quantize.getType() != op.getType() || params.width > 8 ||
      params.min >= params.max ||
      llvm::any_of(params.zeroPoints, [&](int64_t point) {
        return point < params.min || point > params.max;
      }))
    return false;
  OpBuilder b(op);
  op.replaceAllUsesWith(qnn::convertElements(b, quantize.getLoc(),
                                             quantize.getInput(),
                                             params.toType(b.getContext())));
  op.erase();
  return true;
}

template <typename Interface,
          LogicalResult (*Rewrite)(Interface, PatternRewriter &)>
struct InterfacePattern final : OpInterfaceRewritePattern<Interface> {
  using OpInterfaceRewritePattern<Interface>::OpInterfaceRewritePattern;
  LogicalResult matchAndRewrite(Interface op,
                                PatternRewriter &rewriter) const override {
    return Rewrite(op, rewriter);
  }
};

/// The 16-bit form of attention's products stays between conversions.
bool suitsAttentionKernel(qnn::ContractionOpInterface layer) {
  Value lhs = getQuantized(layer.getInput()),
        rhs = getQuantized(layer.getWeights());
  return isa<qnn::MatMulOp>(*layer) && QuantParams::of(lhs).width > 8 &&
         qnn::AttentionOp::suitsProduct(lhs.getType(), rhs.getType(),
                                        getTensorType(lhs).getShape().back());
}

struct FuseQdqPass final : impl::FuseQdqPassBase<FuseQdqPass> {
  void runOnOperation() override {
    if (!getOperation()
             .walk([](qnn::DequantizeOp) { return WalkResult::interrupt(); })
             .wasInterrupted())
      return markAllAnalysesPreserved();
    getOperation().walk([](func::FuncOp function) {
      if (!cameWithScales(function) || !function.getBody().hasOneBlock())
        return;
      bool absorbed = false;
      function.walk(
          [&](qnn::ReinterpretOp op) { absorbed |= absorbStoredClip(op); });
      // The old quantizes would count as second readers of their inputs.
      if (absorbed)
        qnn::eraseDeadOps(function.front());
    });
    RewritePatternSet patterns(&getContext());
    patterns.add<InterfacePattern<qnn::QuantizableOpInterface, sinkDequantize>,
                 InterfacePattern<qnn::ContractionOpInterface, fuseLayer>>(
        &getContext());
    patterns.add(cancelConversions);
    patterns.add(absorbQuantize);
    if (failed(applyPatternsGreedily(
            getOperation(), std::move(patterns),
            GreedyRewriteConfig().setUseTopDownTraversal())))
      return signalPassFailure();
    getOperation().walk([](qnn::ContractionOpInterface layer) {
      // A sum that the model left unrounded was not meant for an int8 layer.
      if (asksForIntegers(layer) && !suitsAttentionKernel(layer) &&
          !QuantParams::of(getQuantized(layer.getInput())).isAccumulator())
        emitWarning(layer.getLoc())
            << "runs in float, as " << findObstacle(layer);
    });
  }
};

} // namespace

std::optional<QuantParams> findDequantizedParams(Value value) {
  SmallVector<qnn::TransposeOp> transposes;
  while (auto transpose = value.getDefiningOp<qnn::TransposeOp>()) {
    transposes.push_back(transpose);
    value = transpose.getInput();
  }
  if (!getQuantized(value))
    return std::nullopt;
  RankedTensorType type = getTensorType(getQuantized(value));
  for (qnn::TransposeOp transpose : llvm::reverse(transposes))
    type = qnn::permuteType(type, transpose.getPermutation());
  return QuantParams::of(type);
}

static bool hasIntegerLayers(Operation *root) {
  auto isInteger = [](qnn::ContractionOpInterface layer) {
    if (qnn::isQuantized(layer.getResult().getType()))
      return true;
    std::optional<QuantParams> weights =
        findDequantizedParams(layer.getWeights());
    if (!weights)
      return false;
    Value input = qnn::skipSelections(layer.getInput(), staysOnGrid);
    return getQuantized(input) &&
           findObstacle(layer, QuantParams::of(getQuantized(input)), *weights)
               .empty();
  };
  return root
      ->walk([&](qnn::ContractionOpInterface layer) {
        return isInteger(layer) ? WalkResult::interrupt()
                                : WalkResult::advance();
      })
      .wasInterrupted();
}

bool cameWithScales(Operation *root) {
  if (hasIntegerLayers(root))
    return true;
  DenseSet<Value> activations;
  auto isActivation = [&](Value value) {
    return isa<BlockArgument>(value) || activations.contains(value);
  };
  bool roundsActivation = false, roundsWeights = false, hasBlocks = false;
  root->walk([&](Operation *op) {
    if (llvm::none_of(op->getOperands(), isActivation))
      return;
    activations.insert_range(op->getResults());
    hasBlocks |= isa<qnn::BlockDenseOp, qnn::BlockGatherOp>(op);
    roundsActivation |= isa<qnn::QuantizeOp>(op);
    auto layer = dyn_cast<qnn::ContractionOpInterface>(op);
    if (!layer || isActivation(layer.getWeights()))
      return;
    roundsWeights |= isa_and_present<qnn::DequantizeOp>(
        qnn::skipSelections(layer.getWeights()).getDefiningOp());
  });
  return hasBlocks || (roundsActivation && roundsWeights);
}

} // namespace qopt
