#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/integer/Passes.h.inc"

namespace {
std::optional<float> getFloatScalar(Value value) {
  ElementsAttr elements = qnn::getConstant(value);
  if (!elements || elements.getNumElements() != 1)
    return std::nullopt;
  SmallVector<double> numbers = qnn::getKnownNumbers(value);
  return numbers.empty() ? std::nullopt
                         : std::optional(static_cast<float>(numbers[0]));
}

/// The mean, if `value` is a tensor minus its own mean.
qnn::ReduceMeanOp matchCentred(Value value) {
  auto sub = value.getDefiningOp<qnn::SubOp>();
  auto mean = sub ? sub.getRhs().getDefiningOp<qnn::ReduceMeanOp>() : nullptr;
  return mean && mean.getInput() == sub.getLhs() ? mean : nullptr;
}

/// `sqrt(mean(of * of) + epsilon)`, times `gain`.
struct RootMeanSquare {
  Value of;
  ArrayRef<int64_t> axes;
  float epsilon = 0, gain = 1;
};

/// Looks through a broadcast, and a floor that only keeps a divisor from 0.
Value skipGuards(Value value) {
  constexpr double kTiny = 1e-8;
  if (auto broadcast = value.getDefiningOp<qnn::BroadcastOp>())
    value = broadcast.getInput();
  auto clip = value.getDefiningOp<qnn::ClipOp>();
  if (clip && clip.getMin().convertToDouble() <= kTiny &&
      clip.getMax().convertToDouble() >= FLT_MAX)
    return clip.getInput();
  auto max = value.getDefiningOp<qnn::MaxOp>();
  if (max && getFloatScalar(max.getRhs()).value_or(1) <= kTiny)
    return max.getLhs();
  return value;
}

std::optional<RootMeanSquare> matchRootMeanSquare(Value value) {
  auto root = skipGuards(value).getDefiningOp<qnn::SqrtOp>();
  if (!root)
    return std::nullopt;
  RootMeanSquare rms;
  Value reduced = root.getInput();
  if (auto sum = reduced.getDefiningOp<qnn::AddOp>()) {
    rms.epsilon = getFloatScalar(qnn::getBiasOperand(sum)).value_or(-1);
    reduced = qnn::getConstant(sum.getRhs()) ? sum.getLhs() : sum.getRhs();
  }
  if (auto mean = reduced.getDefiningOp<qnn::ReduceMeanOp>()) {
    rms.axes = mean.getAxes();
  } else if (auto sum = reduced.getDefiningOp<qnn::ReduceSumOp>()) {
    rms.axes = sum.getAxes();
    auto count = static_cast<float>(
        qnn::countReduced(sum.getInput(), rms.axes).value_or(0));
    rms.epsilon /= count;
    rms.gain = std::sqrt(count);
  } else {
    return std::nullopt;
  }
  auto square =
      reduced.getDefiningOp()->getOperand(0).getDefiningOp<qnn::MulOp>();
  if (!square || square.getLhs() != square.getRhs() || !(rms.epsilon >= 0) ||
      rms.gain == 0)
    return std::nullopt;
  rms.of = square.getLhs();
  return rms;
}

/// LayerNorm, RMSNorm or an L2 norm, if `x / divisor` is one. Apart, their
/// squares would lose the quiet slices.
Value fuseStandardize(ImplicitLocOpBuilder &b, Type type, Value x,
                      Value divisor) {
  std::optional<RootMeanSquare> rms = matchRootMeanSquare(divisor);
  if (!rms || type != x.getType())
    return nullptr;
  // Some exporters subtract the mean twice.
  qnn::ReduceMeanOp mean = matchCentred(x), other = matchCentred(rms->of);
  bool isCentred =
      mean && other && mean.getInput() == other.getInput() &&
      llvm::all_equal({mean.getAxes(), other.getAxes(), rms->axes});
  if (!isCentred && rms->of != x)
    return nullptr;
  Value result =
      qnn::StandardizeOp::create(b, type, isCentred ? mean.getInput() : x,
                                 rms->axes, APFloat(rms->epsilon), !isCentred);
  if (rms->gain == 1)
    return result;
  return qnn::MulOp::create(b, type, result,
                            qnn::createScalar(b, b.getLoc(), 1 / rms->gain));
}

Value decomposeProduct(ImplicitLocOpBuilder &b, qnn::MulOp op) {
  for (unsigned i : {0U, 1U}) {
    auto reciprocal = op->getOperand(i).getDefiningOp<qnn::DivOp>();
    if (reciprocal && getFloatScalar(reciprocal.getLhs()) == 1.0F)
      return fuseStandardize(b, op.getType(), op->getOperand(1 - i),
                             reciprocal.getRhs());
  }
  return nullptr;
}

Value fuseSoftmax(ImplicitLocOpBuilder &b, qnn::DivOp op) {
  auto power = op.getLhs().getDefiningOp<qnn::ExpOp>();
  auto sum = op.getRhs().getDefiningOp<qnn::ReduceSumOp>();
  if (!power || !sum || sum.getInput() != power || sum.getAxes().size() != 1 ||
      op.getType() != power.getType())
    return nullptr;
  return qnn::SoftmaxOp::create(b, op.getType(), power.getInput(),
                                sum.getAxes()[0]);
}

Value decomposeDivision(ImplicitLocOpBuilder &b, qnn::DivOp op) {
  if (Value softmax = fuseSoftmax(b, op))
    return softmax;
  if (!qnn::getConstant(op.getRhs()))
    return fuseStandardize(b, op.getType(), op.getLhs(), op.getRhs());
  Value reciprocal = qnn::create<qnn::DivOp>(
      b, b.getLoc(), qnn::createScalar(b, b.getLoc(), 1), op.getRhs());
  return qnn::MulOp::create(b, op.getType(), op.getLhs(), reciprocal);
}

/// Small probabilities round to 0, so their logarithm comes from the scores:
/// `x - max + log(largest probability)`.
Value decomposeLogSoftmax(ImplicitLocOpBuilder &b, qnn::LogOp op) {
  auto softmax = op.getInput().getDefiningOp<qnn::SoftmaxOp>();
  if (!softmax)
    return nullptr;
  qnn::Shape axes = {softmax.getAxisAttr().getInt()};
  auto largest = [&](Value value) {
    return qnn::create<qnn::ReduceMaxOp>(b, b.getLoc(), value, axes);
  };
  Value gaps = qnn::SubOp::create(b, op.getType(), softmax.getInput(),
                                  largest(softmax.getInput()));
  Value top = largest(softmax);
  qnn::setCalibratedRange(top, {0, 1});
  return qnn::AddOp::create(b, op.getType(), gaps, qnn::LogOp::create(b, top));
}

Value decomposeLayerNorm(ImplicitLocOpBuilder &b, qnn::LayerNormOp op) {
  qnn::Shape axes = llvm::to_vector(
      llvm::seq(op.getAxisAttr().getInt(), op.getType().getRank()));
  Value result = qnn::StandardizeOp::create(
      b, op.getInput().getType(), op.getInput(), axes, op.getEpsilon());
  result = qnn::MulOp::create(b, op.getType(), result, op.getScale());
  return qnn::AddOp::create(b, op.getType(), result, op.getBias());
}

Value buildSloped(ImplicitLocOpBuilder &b, Type type, Value x, Value slope) {
  Value negative = qnn::ClipOp::create(
      b, x.getType(), x, APFloat::getInf(APFloat::IEEEdouble(), true),
      APFloat(0.0));
  Value sloped = qnn::MulOp::create(b, type, negative, slope);
  // The part's range sets its precision.
  if (std::optional<qnn::RealRange> range = qnn::getCalibratedRange(x))
    qnn::setCalibratedRange(negative, *range);
  return qnn::AddOp::create(b, type, qnn::ReluOp::create(b, x), sloped);
}

/// Null to leave `op` as it is.
Value decompose(ImplicitLocOpBuilder &b, Operation *op) {
  Type type = op->getResult(0).getType();
  auto scalar = [&](float value) {
    return qnn::createScalar(b, b.getLoc(), value);
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](qnn::DivOp div) { return decomposeDivision(b, div); })
      .Case([&](qnn::MulOp mul) { return decomposeProduct(b, mul); })
      .Case([&](qnn::LogOp log) { return decomposeLogSoftmax(b, log); })
      .Case([&](qnn::LayerNormOp norm) { return decomposeLayerNorm(b, norm); })
      .Case([&](qnn::LeakyReluOp relu) {
        return buildSloped(b, type, relu.getInput(),
                           scalar(relu.getAlpha().convertToFloat()));
      })
      .Case([&](qnn::PReluOp relu) {
        return buildSloped(b, type, relu.getLhs(), relu.getRhs());
      })
      .Case([&](qnn::NegOp neg) {
        return qnn::MulOp::create(b, type, neg.getInput(), scalar(-1));
      })
      .Case([&](qnn::PowOp power) -> Value {
        Value base = power.getLhs();
        if (getFloatScalar(power.getRhs()) != 2.0F || base.getType() != type)
          return nullptr;
        return qnn::MulOp::create(b, type, base, base);
      })
      .Default(Value());
}

struct DecomposePass final : impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    getOperation().walk([](qnn::ShapeInferenceOpInterface op) {
      Value result = op->getResult(0);
      if (!qnn::isFloatTensor(result) || qnn::Recipe::of(result).restore)
        return;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      if (Value replacement = decompose(b, op)) {
        qnn::moveIdentity(result, replacement);
        result.replaceAllUsesWith(replacement);
        op.erase();
      }
    });
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &body : function)
        qnn::eraseDeadOps(body);
  }
};
} // namespace
} // namespace qopt
