#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/Passes.h"
#include "passes/quantize/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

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

/// c / sqrt(mean(c * c) + epsilon), where c = x - mean(x).
Value fuseStandardize(ImplicitLocOpBuilder &b, qnn::DivOp op) {
  qnn::ReduceMeanOp mean = matchCentred(op.getLhs());
  auto root = op.getRhs().getDefiningOp<qnn::SqrtOp>();
  auto sum = root ? root.getInput().getDefiningOp<qnn::AddOp>() : nullptr;
  if (!mean || !sum || op.getType() != mean.getInput().getType())
    return nullptr;
  std::optional<float> epsilon = getFloatScalar(qnn::getBiasOperand(sum));
  auto variance = (qnn::getConstant(sum.getRhs()) ? sum.getLhs() : sum.getRhs())
                      .getDefiningOp<qnn::ReduceMeanOp>();
  auto square =
      variance ? variance.getInput().getDefiningOp<qnn::MulOp>() : nullptr;
  if (!epsilon || !(*epsilon >= 0) || !square ||
      square.getLhs() != square.getRhs())
    return nullptr;
  qnn::ReduceMeanOp other = matchCentred(square.getLhs());
  if (!other || other.getInput() != mean.getInput() ||
      !llvm::all_equal({mean.getAxes(), other.getAxes(), variance.getAxes()}))
    return nullptr;
  return qnn::StandardizeOp::create(b, op.getType(), mean.getInput(),
                                    mean.getAxes(), APFloat(*epsilon));
}

Value decomposeDivision(ImplicitLocOpBuilder &b, qnn::DivOp op) {
  if (!qnn::getConstant(op.getRhs()))
    return fuseStandardize(b, op);
  Value reciprocal = qnn::create<qnn::DivOp>(
      b, b.getLoc(), qnn::createScalar(b, b.getLoc(), 1), op.getRhs());
  return qnn::MulOp::create(b, op.getType(), op.getLhs(), reciprocal);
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
      if (!isFloatTensor(result) || qnn::Recipe::of(result).restore)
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
