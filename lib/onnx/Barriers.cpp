#include "lib/onnx/Barriers.h"

#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::onnxio {

using qnn::QuantizationRule;
using qnn::QuantParams;

static bool selectsValues(Operation *op) {
  return op && qnn::getQuantizationRule(op) == QuantizationRule::KeepsScale;
}

static bool holdsReals(Value value) {
  return qnn::isQuantized(value.getType()) ||
         getElementTypeOrSelf(value).isF32();
}

/// Whether `value` is the real form of quantized values, or selects from one.
static bool isDequantized(Value value) {
  return isa_and_present<qnn::DequantizeOp>(
      qnn::skipSelections(value).getDefiningOp());
}

/// Whether a reader of `value` passes `test`, looking past the ops that only
/// select or convert values.
static bool leadsTo(Value value, function_ref<bool(Operation *)> test) {
  SmallVector<Operation *> pending(value.getUsers());
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (test(op))
      return true;
    if (selectsValues(op) ||
        isa<qnn::QuantizeOp, qnn::DequantizeOp, qnn::RequantizeOp>(op))
      llvm::append_range(pending, op->getUsers());
  }
  return false;
}

static bool roundsToBytes(Operation *op) {
  return isa<qnn::QuantizeOp, qnn::RequantizeOp>(op) &&
         QuantParams::of(op->getResult(0)).width <= 8;
}

namespace {
/// OpenVINO takes any product with a constant for a dequantization, and moves
/// it down the graph. These are the factors that may so arrive at a tensor.
struct MovedFactors {
  explicit MovedFactors(Value value) {
    while (value && value.getDefiningOp() &&
           getElementTypeOrSelf(value).isF32())
      value = passBack(value.getDefiningOp());
  }

  bool differByChannel = false, comeFromDense = false;

private:
  /// Notes the factors of `op`. Returns the operand that others may come from.
  Value passBack(Operation *op) {
    if (isa<qnn::DequantizeOp>(op)) {
      differByChannel |= qnn::isPerAxis(op->getOperand(0).getType());
      comeFromDense =
          op->getOperand(0).getDefiningOp<qnn::DenseOp>() != nullptr;
    } else if (isa<qnn::BatchNormOp>(op)) {
      differByChannel = true;
      return op->getOperand(0);
    } else if (isa<qnn::AddOp, qnn::SubOp, qnn::MulOp, qnn::DivOp>(op)) {
      return passArithmetic(op);
    } else if (selectsValues(op) ||
               qnn::getQuantizationRule(op) == QuantizationRule::Rescales) {
      return op->getOperand(0);
    }
    return nullptr;
  }

  Value passArithmetic(Operation *op) {
    unsigned variable = qnn::getConstant(op->getOperand(0)) ? 1 : 0;
    ElementsAttr constant = qnn::getConstant(op->getOperand(1 - variable));
    if (!constant)
      return nullptr;
    differByChannel |=
        isa<qnn::MulOp, qnn::DivOp>(op) && constant.getNumElements() > 1;
    return op->getOperand(variable);
  }
};
} // namespace

/// Whether the real 0 is stored as 0, also where int8 is made unsigned.
static bool hasNoOffset(Value value) {
  return qnn::isQuantized(value.getType()) &&
         !QuantParams::of(value).isSigned &&
         QuantParams::of(value).getZeroPoint() == 0;
}

/// ONNX Runtime quantizes float weights itself, on one scale, if it finds their
/// layer between DequantizeLinear and QuantizeLinear. With 8-bit weights, any
/// runtime would take that for an int8 layer.
static bool hasExposedWeights(qnn::ContractionOpInterface layer) {
  return isDequantized(layer.getInput()) &&
         (qnn::getConstant(layer.getWeights()) || qnn::isWeightOnly(layer));
}

/// OpenVINO's AMX kernel misreads the input of a single, strided column.
static bool givesOneStridedColumn(qnn::ConvOp op) {
  qnn::Window window = op.getGeometry();
  return qnn::isQuantized(op.getType()) &&
         op.getType().getShape().back() == 1 && window.strides.back() > 1 &&
         window.sizes.back() > 1;
}

/// Without VNNI, OpenVINO drops the last bit of the weights that meet int8. It
/// makes the input unsigned to avoid that, except for groups of a volume.
static bool convolvesSignedVolumes(qnn::ConvOp op) {
  return qnn::isQuantized(op.getType()) && op.getNumGroups() > 1 &&
         op.getGeometry().sizes.size() > 2 &&
         QuantParams::of(op.getInput()).isSigned;
}

/// OpenVINO pads the stored integers with the fill as it is.
template <typename Op>
static bool padsWrongly(Op op) {
  return !hasNoOffset(op.getInput()) || !op.getFill().isZero();
}

/// OpenVINO fuses factors into a reduction on the wrong axis, unless the rank
/// is 4.
static bool reducesWrongly(Operation *op) {
  Value input = op->getOperand(0);
  return qnn::getTensorType(input).getRank() != 4 &&
         MovedFactors(input).differByChannel;
}

/// ONNX Runtime merges a float Pad into a pool, and then may refuse it.
static bool readsFloatPad(Operation *pool) {
  Value input = pool->getOperand(0);
  return input.getDefiningOp<qnn::PadOp>() &&
         !qnn::isQuantized(input.getType());
}

/// OpenVINO averages before it subtracts an offset, which the padding lacks.
static bool averagesPaddingWrongly(qnn::AveragePoolOp op) {
  return op.getCountPads() && op.getGeometry().hasPadding() &&
         !hasNoOffset(op.getInput());
}

bool needsBarrierBefore(Operation *op, const ModelTraits &traits) {
  if (!traits.isQuantized || op->getNumOperands() == 0 ||
      !holdsReals(op->getOperand(0)))
    return false;
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](qnn::ConvOp conv) {
        return hasExposedWeights(conv) || givesOneStridedColumn(conv) ||
               convolvesSignedVolumes(conv);
      })
      .Case<qnn::DenseOp>(hasExposedWeights)
      // Without VNNI, int8 saturates as weights do, and nothing limits its
      // pairs.
      .Case([&](qnn::MatMulOp product) {
        return traits.isCalibrated && qnn::isQuantized(product.getType()) &&
               QuantParams::of(product.getRhs()).isSigned;
      })
      // As `isRoundedWithoutBias`, when factors stand before the rounding.
      .Case([](qnn::QuantizeOp quantize) {
        return MovedFactors(quantize.getInput()).comeFromDense &&
               leadsTo(quantize, llvm::IsaPred<qnn::DenseOp>);
      })
      .Case(padsWrongly<qnn::PadOp>)
      .Case([](qnn::ExtendOp extend) {
        return extend.getMode() == qnn::BorderMode::Constant &&
               padsWrongly(extend);
      })
      .Case([](qnn::AveragePoolOp pool) {
        return readsFloatPad(pool) || averagesPaddingWrongly(pool);
      })
      .Case<qnn::MaxPoolOp>(readsFloatPad)
      .Case<qnn::GlobalMaxPoolOp, qnn::GlobalAveragePoolOp, qnn::ReduceMaxOp,
            qnn::ReduceMinOp, qnn::ReduceMeanOp, qnn::ReduceSumOp>(
          reducesWrongly)
      .Default(false);
}

/// ONNX Runtime's quantized pool has no dilations, and counts the overhang of
/// `ceil_mode`.
static bool fusesToWrongPool(qnn::AveragePoolOp op) {
  bool isDilated = llvm::any_of(op.getGeometry().dilations,
                                [](int64_t step) { return step > 1; });
  return qnn::isQuantized(op.getType()) &&
         (isDilated || (op.getCeilMode() && op.getCountPads()));
}

/// OpenVINO mixes up the scales of an accumulator's channels as it slices or
/// subtracts it.
static bool losesChannelScales(qnn::ConvOp op) {
  return qnn::isQuantized(op.getType()) &&
         !llvm::all_of(op->getUsers(),
                       [](Operation *user) {
                         return roundsToBytes(user) ||
                                isa<qnn::ShapeOfOp>(user);
                       }) &&
         leadsTo(op,
                 llvm::IsaPred<qnn::SliceOp, qnn::DynamicSliceOp, qnn::SubOp>);
}

bool isScaledLast(qnn::DenseOp op) {
  if (!qnn::isQuantized(op.getType()))
    return false;
  if (!op.getBias())
    return true;
  ElementsAttr bias = qnn::getConstant(op.getBias());
  return bias && llvm::all_of(qnn::getRawBytes(bias), std::logical_not<>());
}

/// With VNNI and few rows, OpenVINO's dense kernel gives noise after another
/// whose scales were merged into its rounding. A bias keeps the two apart.
static bool isRoundedWithoutBias(qnn::DenseOp op) {
  return isScaledLast(op) && leadsTo(op, llvm::IsaPred<qnn::DenseOp>);
}

/// Without VNNI, OpenVINO makes int8 unsigned for the next layer, and loses the
/// scale if it does that across a concat.
static bool joinsSignedBytes(qnn::ConcatOp op) {
  if (qnn::isQuantized(op.getType()))
    return QuantParams::of(op.getType()).isSigned;
  return leadsTo(op, [](Operation *user) {
    return roundsToBytes(user) && QuantParams::of(user->getResult(0)).isSigned;
  });
}

/// If OpenVINO fuses a change of type into a maximum, it compares the partial
/// results in the new type.
static bool comparesRounded(Operation *op) {
  Value result = op->getResult(0);
  return qnn::isQuantized(result.getType()) ? QuantParams::of(result).isSigned
                                            : leadsTo(result, roundsToBytes);
}

bool needsBarrierAfter(Operation *op, const ModelTraits &traits) {
  return traits.isQuantized && holdsReals(op->getResult(0)) &&
         llvm::TypeSwitch<Operation *, bool>(op)
             .Case(fusesToWrongPool)
             .Case(losesChannelScales)
             .Case(isRoundedWithoutBias)
             .Case(joinsSignedBytes)
             .Case<qnn::GlobalMaxPoolOp, qnn::ReduceMaxOp, qnn::ReduceMinOp>(
                 comparesRounded)
             .Default(false);
}

GraphBuilder::Name addBarrier(GraphBuilder &g, const GraphBuilder::Name &real) {
  return g.addNode("Max", {real, g.addScalar(-INFINITY, g.attrs.getF32Type())});
}

} // namespace qopt::onnxio
