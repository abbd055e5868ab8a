// The gradients of arithmetic, activations and fake quantization.

#include "passes/train/Gradients.h"

#include <cmath>

using namespace mlir;

namespace qopt::train {
namespace {
using namespace qnn;
using P = const Pullback &;

Expr getComplement(Expr x) { return x.lift(1) - x; }

Expr getErfSlope(Expr x) {
  return (-(x * x)).apply<ExpOp>() * (2 * llvm::numbers::inv_sqrtpi);
}

/// `slope` where `x` lies strictly between the bounds, and 0 elsewhere.
Expr keepBetween(Expr x, double low, double high, Expr slope) {
  return (x <= low).select(0, (x < high).select(slope, 0));
}

Expr pullBackClip(ClipOp op, P p) {
  return keepBetween(p.x, op.getMin().convertToDouble(),
                     op.getMax().convertToDouble(), p.dy);
}

Expr pullBackHardSigmoid(HardSigmoidOp op, P p) {
  return keepBetween(p.y, 0, 1, p.dy * op.getAlpha().convertToDouble());
}

Expr pullBackLeakyRelu(LeakyReluOp op, P p) {
  return (p.x < 0).select(p.dy * op.getAlpha().convertToDouble(), p.dy);
}

Expr pullBackElu(EluOp op, P p) {
  return (p.x < 0).select(p.dy * (p.y + op.getAlpha().convertToDouble()), p.dy);
}

Expr pullBackGelu(GeluOp op, P p) {
  if (!op.getApproximate()) {
    Expr inner = p.x * llvm::numbers::inv_sqrt2;
    Expr share = inner.apply<ErfOp>() + 1;
    return (share + inner * getErfSlope(inner)) * 0.5 * p.dy;
  }
  constexpr double kCubic = 0.044715;
  constexpr double kFactor = llvm::numbers::sqrt2 * llvm::numbers::inv_sqrtpi;
  Expr square = p.x * p.x;
  Expr tanh = ((square * kCubic + 1) * p.x * kFactor).apply<TanhOp>();
  Expr inner = (square * (3 * kCubic) + 1) * kFactor;
  Expr steepness = getComplement(tanh * tanh) * inner * p.x;
  return (steepness + tanh + 1) * 0.5 * p.dy;
}

Expr pullBackPow(PowOp, P p) {
  Expr base = p.getOperand(0);
  if (p.index == 1)
    return base.compare<EqualOp>(0).select(0, base.apply<LogOp>() * p.y) * p.dy;
  Expr exponent = base.lift(createWithElementType<CastOp>(
      base.getBuilder(), p.op->getLoc(), base.getBuilder().getF32Type(),
      p.op->getOperand(1)));
  Expr slope = base.combine<PowOp>(exponent - 1) * exponent;
  return exponent.compare<EqualOp>(0).select(0, slope) * p.dy;
}

std::optional<Expr> pullBackFakeQuant(P p) {
  auto op = cast<FakeQuantOp>(p.op);
  bool learnsScale = op.getEstimator() == Estimator::Lsq ||
                     op.getEstimator() == Estimator::Tqt;
  if (p.index > (learnsScale ? 1 : 0))
    return std::nullopt;
  if (op.getEstimator() == Estimator::Ste)
    return p.dy;
  return p.dy * p.getOperand(0).apply<FakeQuantSlopeOp>(
                    op.getScale(), op.getZeroPoint(), op.getBits(),
                    op.getLevels(), op.getEstimator(), op.getPowerOfTwo(),
                    /*of_scale=*/p.index == 1);
}

void addArithmetic(GradientRules &rules) {
  rules.add<AddOp>([](P p) { return p.dy; });
  rules.add<SubOp>([](P p) { return p.index == 0 ? p.dy : -p.dy; });
  rules.add<MulOp>([](P p) { return p.dy * p.getOperand(1 - p.index); });
  rules.add<DivOp>([](P p) {
    return (p.index == 0 ? p.dy : -p.dy * p.y) / p.getOperand(1);
  });
  rules.add<MaxOp, MinOp>([](P p) {
    Expr isFirst = p.getOperand(0).compare<EqualOp>(p.y);
    return p.index == 0 ? isFirst.select(p.dy, 0) : isFirst.select(0, p.dy);
  });
  rules.add<WhereOp>([](P p) {
    return p.index == 1 ? p.getOperand(0).select(p.dy, 0)
                        : p.getOperand(0).select(0, p.dy);
  });
  rules.add<NegOp>([](P p) { return -p.dy; });
  rules.add<AbsOp>([](P p) { return (p.x < 0).select(-1, 1) * p.dy; });
  // The norm of a zero vector has no slope, and must not spoil the others.
  rules.add<SqrtOp>([](P p) { return (p.y <= 0).select(0, p.dy / (p.y * 2)); });
  rules.add<ExpOp>([](P p) { return p.dy * p.y; });
  rules.add<LogOp>([](P p) { return p.dy / p.x; });
  rules.add<RemainderOp>([](P p) {
    return p.index == 0 ? p.dy : (p.y - p.getOperand(0)) / p.x * p.dy;
  });
  rules.add<RequireOp>([](P p) { return p.dy; });
  rules.add<ErfOp>([](P p) { return p.dy * getErfSlope(p.x); });
  rules.add<VariableOp>([](P) { return std::nullopt; });
  rules.add(pullBackPow);
  rules.add<CastOp>([](P p) {
    ImplicitLocOpBuilder &b = p.dy.getBuilder();
    return p.dy.lift(b.createOrFold<CastOp>(p.x.value.getType(), p.dy.value));
  });
}

void addTrigonometry(GradientRules &rules) {
  auto root = [](Expr x) { return x.apply<SqrtOp>(); };
  rules.add<SinOp>([](P p) { return p.dy * p.x.apply<CosOp>(); });
  rules.add<CosOp>([](P p) { return -p.x.apply<SinOp>() * p.dy; });
  rules.add<TanOp>([](P p) { return (p.y * p.y + 1) * p.dy; });
  rules.add<AsinOp>([=](P p) { return p.dy / root(getComplement(p.x * p.x)); });
  rules.add<AcosOp>(
      [=](P p) { return p.dy / -root(getComplement(p.x * p.x)); });
  rules.add<AtanOp>([](P p) { return p.dy / (p.x * p.x + 1); });
  rules.add<SinhOp>([](P p) { return p.dy * p.x.apply<CoshOp>(); });
  rules.add<CoshOp>([](P p) { return p.dy * p.x.apply<SinhOp>(); });
  rules.add<AsinhOp>([=](P p) { return p.dy / root(p.x * p.x + 1); });
  rules.add<AcoshOp>([=](P p) { return p.dy / root(p.x * p.x - 1); });
  rules.add<AtanhOp>([](P p) { return p.dy / getComplement(p.x * p.x); });
}

void addActivations(GradientRules &rules) {
  rules.add<ReluOp>([](P p) { return (p.y <= 0).select(0, p.dy); });
  rules.add<TanhOp>([](P p) { return p.dy * getComplement(p.y * p.y); });
  rules.add<SigmoidOp>([](P p) { return getComplement(p.y) * p.y * p.dy; });
  rules.add<SoftplusOp>([](P p) { return p.dy * p.x.apply<SigmoidOp>(); });
  rules.add<MishOp>([](P p) {
    Expr tanh = p.x.apply<SoftplusOp>().apply<TanhOp>();
    Expr inner = p.x.apply<SigmoidOp>() * p.x;
    return (getComplement(tanh * tanh) * inner + tanh) * p.dy;
  });
  rules.add<HardSwishOp>([](P p) {
    Expr slope = (p.x < 3).select(p.x / 3 + 0.5, 1);
    return (p.x <= -3).select(0, slope) * p.dy;
  });
  rules.add<PReluOp>([](P p) {
    Expr isNegative = p.getOperand(0) < 0;
    return isNegative.select(p.getOperand(1 - p.index), p.index == 0 ? 1 : 0) *
           p.dy;
  });
  rules.add(pullBackClip);
  rules.add(pullBackElu);
  rules.add(pullBackGelu);
  rules.add(pullBackHardSigmoid);
  rules.add(pullBackLeakyRelu);
}

} // namespace

void addElementwiseGradients(GradientRules &rules) {
  addArithmetic(rules);
  addTrigonometry(rules);
  addActivations(rules);
  rules.add<FakeQuantOp>(pullBackFakeQuant);
}

} // namespace qopt::train
