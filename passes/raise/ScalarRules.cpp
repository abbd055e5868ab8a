// The qnn ops that do the work of scalar arith and math ops.

#include "passes/raise/Raising.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace qopt::raising {
namespace {

template <typename Op>
Value unary(Builder &b, ArrayRef<Value> x) {
  return qnn::create<Op>(b, b.getLoc(), x[0]);
}

template <typename Op>
Value binary(Builder &b, ArrayRef<Value> x) {
  return qnn::create<Op>(b, b.getLoc(), x[0], x[1]);
}

Value buildReciprocalRoot(Builder &b, ArrayRef<Value> x) {
  return binary<qnn::DivOp>(
      b, {qnn::createScalar(b, b.getLoc(), 1), unary<qnn::SqrtOp>(b, x)});
}

/// `y`, if `x` is `y * factor`. A sum pool is raised as a mean times a count.
Value findMeanPool(Value x, function_ref<bool(float)> cancels) {
  auto product = x.getDefiningOp<qnn::MulOp>();
  if (!product || !product.getLhs().getDefiningOp<qnn::AveragePoolOp>())
    return nullptr;
  std::optional<float> count = getFloatSplat(product.getRhs());
  return count && cancels(*count) ? product.getLhs() : nullptr;
}

Value buildQuotient(Builder &b, ArrayRef<Value> x) {
  Value mean = findMeanPool(
      x[0], [&](float count) { return getFloatSplat(x[1]) == count; });
  return mean ? mean : binary<qnn::DivOp>(b, x);
}

Value buildProduct(Builder &b, ArrayRef<Value> x) {
  Value mean = findMeanPool(
      x[0], [&](float count) { return getFloatSplat(x[1]) == 1 / count; });
  return mean ? mean : binary<qnn::MulOp>(b, x);
}

/// A clip has an int8 form, and `qnn.max` has none. Two clips become one.
Value buildClip(Builder &b, Value x, float low, float high) {
  float innerLow = -INFINITY, innerHigh = INFINITY;
  Operation *inner = x.getDefiningOp();
  if (auto clip = dyn_cast_if_present<qnn::ClipOp>(inner)) {
    innerLow = static_cast<float>(clip.getMin().convertToDouble());
    innerHigh = static_cast<float>(clip.getMax().convertToDouble());
  } else if (isa_and_present<qnn::ReluOp>(inner)) {
    innerLow = 0;
  }
  if (isa_and_present<qnn::ClipOp, qnn::ReluOp>(inner) && low <= innerHigh &&
      innerLow <= high) {
    x = inner->getOperand(0);
    low = std::max(low, innerLow);
    high = std::min(high, innerHigh);
  }
  // TOSA writes the lack of a bound as the largest float.
  if (low == 0 && high >= FLT_MAX)
    return unary<qnn::ReluOp>(b, x);
  return qnn::create<qnn::ClipOp>(b, b.getLoc(), x, b.getF64FloatAttr(low),
                                  b.getF64FloatAttr(high));
}

template <bool IsMax>
Value buildExtremum(Builder &b, ArrayRef<Value> x) {
  for (int side : {1, 0})
    if (std::optional<float> bound = getFloatSplat(x[side]);
        bound && !std::isnan(*bound))
      return IsMax ? buildClip(b, x[1 - side], *bound, INFINITY)
                   : buildClip(b, x[1 - side], -INFINITY, *bound);
  return IsMax ? binary<qnn::MaxOp>(b, x) : binary<qnn::MinOp>(b, x);
}

template <typename Op>
ScalarRule comparing(bool swaps, bool negates) {
  return [=](Builder &b, ArrayRef<Value> x) {
    Value result = qnn::createWithElementType<Op>(b, b.getLoc(), b.getI1Type(),
                                                  x[swaps], x[!swaps]);
    return negates ? unary<qnn::NotOp>(b, result) : result;
  };
}

ScalarRule findComparison(arith::CmpFPredicate predicate) {
  using Is = arith::CmpFPredicate;
  // Each unordered comparison is the negation of an ordered one.
  switch (predicate) {
  case Is::OEQ:
  case Is::UNE:
    return comparing<qnn::EqualOp>(/*swaps=*/false, predicate == Is::UNE);
  case Is::OLT:
  case Is::UGE:
    return comparing<qnn::LessOp>(/*swaps=*/false, predicate == Is::UGE);
  case Is::OGT:
  case Is::ULE:
    return comparing<qnn::LessOp>(/*swaps=*/true, predicate == Is::ULE);
  case Is::OLE:
  case Is::UGT:
    return comparing<qnn::LessEqualOp>(/*swaps=*/false, predicate == Is::UGT);
  case Is::OGE:
  case Is::ULT:
    return comparing<qnn::LessEqualOp>(/*swaps=*/true, predicate == Is::ULT);
  default:
    return nullptr;
  }
}

ScalarRule findComparison(arith::CmpIPredicate predicate, bool onBooleans) {
  using Is = arith::CmpIPredicate;
  if (predicate == Is::eq || predicate == Is::ne)
    return comparing<qnn::EqualOp>(/*swaps=*/false, predicate == Is::ne);
  if (!onBooleans && (predicate == Is::slt || predicate == Is::sgt))
    return comparing<qnn::LessOp>(predicate == Is::sgt, /*negates=*/false);
  if (!onBooleans && (predicate == Is::sle || predicate == Is::sge))
    return comparing<qnn::LessEqualOp>(predicate == Is::sge, /*negates=*/false);
  return nullptr;
}

/// torch-mlir writes its activations as `select(a > b, a, b)`.
std::optional<Combiner> matchSelectedExtremum(arith::SelectOp select) {
  using Is = arith::CmpFPredicate;
  auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!compare)
    return std::nullopt;
  bool isGreater = llvm::is_contained({Is::OGT, Is::OGE, Is::UGT, Is::UGE},
                                      compare.getPredicate());
  bool isLess = llvm::is_contained({Is::OLT, Is::OLE, Is::ULT, Is::ULE},
                                   compare.getPredicate());
  auto compared = std::pair(compare.getLhs(), compare.getRhs());
  bool inOrder =
      compared == std::pair(select.getTrueValue(), select.getFalseValue());
  bool isCrossed =
      compared == std::pair(select.getFalseValue(), select.getTrueValue());
  if ((!isGreater && !isLess) || (!inOrder && !isCrossed))
    return std::nullopt;
  return isGreater == inOrder ? Combiner::Max : Combiner::Min;
}

ScalarRule getCombinerRule(Combiner combiner) {
  if (combiner == Combiner::Sum)
    return binary<qnn::AddOp>;
  return combiner == Combiner::Max ? buildExtremum<true> : buildExtremum<false>;
}

ScalarRule findSelection(arith::SelectOp select) {
  std::optional<Combiner> extremum = matchSelectedExtremum(select);
  return [=](Builder &b, ArrayRef<Value> x) {
    if (extremum)
      return getCombinerRule(*extremum)(b, x.drop_front());
    return qnn::createWithElementType<qnn::WhereOp>(
        b, b.getLoc(), getElementTypeOrSelf(x[1]), x[0], x[1], x[2]);
  };
}

std::optional<Combiner> findCombiner(Operation *op) {
  if (isa<arith::AddFOp>(op))
    return Combiner::Sum;
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(op))
    return Combiner::Max;
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(op))
    return Combiner::Min;
  return std::nullopt;
}

} // namespace

ScalarRule findScalarRule(Operation *op) {
  if (op->getNumOperands() == 0 || op->getNumResults() != 1 ||
      !llvm::all_of(op->getOperandTypes(), isRaisableElement) ||
      !isRaisableElement(op->getResult(0).getType()))
    return nullptr;
  if (std::optional<Combiner> combiner = findCombiner(op))
    return getCombinerRule(*combiner);

  // qnn's integers are signed, but for its booleans.
  bool onBooleans = op->getOperand(0).getType().isInteger(1);
  auto only = [](bool holds, ScalarRule rule) {
    return holds ? std::move(rule) : nullptr;
  };
  ScalarRule cast = [type = op->getResult(0).getType()](Builder &b,
                                                        ArrayRef<Value> x) {
    return qnn::createWithElementType<qnn::CastOp>(b, b.getLoc(), type, x[0]);
  };
  bool toBoolean = op->getResult(0).getType().isInteger(1);
  return llvm::TypeSwitch<Operation *, ScalarRule>(op)
      .Case([](arith::SubFOp) { return binary<qnn::SubOp>; })
      .Case([](arith::MulFOp) { return buildProduct; })
      .Case([](arith::DivFOp) { return buildQuotient; })
      .Case([](arith::NegFOp) { return unary<qnn::NegOp>; })
      .Case([](math::AbsFOp) { return unary<qnn::AbsOp>; })
      .Case([](math::CeilOp) { return unary<qnn::CeilOp>; })
      .Case([](math::CosOp) { return unary<qnn::CosOp>; })
      .Case([](math::ErfOp) { return unary<qnn::ErfOp>; })
      .Case([](math::ExpOp) { return unary<qnn::ExpOp>; })
      .Case([](math::FloorOp) { return unary<qnn::FloorOp>; })
      .Case([](math::LogOp) { return unary<qnn::LogOp>; })
      .Case([](math::RoundEvenOp) { return unary<qnn::RoundOp>; })
      .Case([](math::RsqrtOp) { return buildReciprocalRoot; })
      .Case([](math::SinOp) { return unary<qnn::SinOp>; })
      .Case([](math::SqrtOp) { return unary<qnn::SqrtOp>; })
      .Case([](math::TanhOp) { return unary<qnn::TanhOp>; })
      .Case([](math::PowFOp) { return binary<qnn::PowOp>; })
      .Case([](math::FPowIOp power) -> ScalarRule {
        return power.getRhs().getType().isInteger(1) ? nullptr
                                                     : binary<qnn::PowOp>;
      })
      .Case([](arith::CmpFOp compare) {
        return findComparison(compare.getPredicate());
      })
      .Case([&](arith::CmpIOp compare) {
        return findComparison(compare.getPredicate(), onBooleans);
      })
      .Case(findSelection)
      .Case(
          [&](arith::AddIOp) { return only(!onBooleans, binary<qnn::AddOp>); })
      .Case(
          [&](arith::SubIOp) { return only(!onBooleans, binary<qnn::SubOp>); })
      .Case(
          [&](arith::MulIOp) { return only(!onBooleans, binary<qnn::MulOp>); })
      .Case([&](arith::AndIOp) { return only(onBooleans, binary<qnn::AndOp>); })
      .Case([&](arith::OrIOp) { return only(onBooleans, binary<qnn::OrOp>); })
      .Case([&](arith::XOrIOp) {
        return only(onBooleans,
                    comparing<qnn::EqualOp>(/*swaps=*/false, /*negates=*/true));
      })
      .Case<arith::ExtUIOp, arith::UIToFPOp>(
          [&](auto) { return only(onBooleans, cast); })
      .Case<arith::ExtSIOp, arith::FPToSIOp, arith::SIToFPOp, arith::TruncIOp>(
          [&](auto) { return only(!onBooleans && !toBoolean, cast); })
      .Default([](Operation *) { return nullptr; });
}

std::optional<Accumulation> matchAccumulation(linalg::LinalgOp op,
                                              unsigned index) {
  Value total = op.getRegionOutputArgs()[index];
  Operation *step =
      op.getBlock()->getTerminator()->getOperand(index).getDefiningOp();
  if (!step || !total.getType().isF32())
    return std::nullopt;
  auto select = dyn_cast<arith::SelectOp>(step);
  std::optional<Combiner> combiner =
      select ? matchSelectedExtremum(select) : findCombiner(step);
  if (!combiner)
    return std::nullopt;
  ValueRange pair = step->getOperands().take_back(2);
  if (llvm::count(pair, total) != 1)
    return std::nullopt;
  return Accumulation{*combiner, pair[pair[0] == total ? 1 : 0]};
}

bool isNeutral(Combiner combiner, float value) {
  if (combiner == Combiner::Sum)
    return value == 0;
  return combiner == Combiner::Max ? value <= -FLT_MAX : value >= FLT_MAX;
}

Value addInitialValue(Builder &b, Combiner combiner, Value result, Value init) {
  std::optional<float> splat = getFloatSplat(init);
  if ((splat && isNeutral(combiner, *splat)) ||
      init.getDefiningOp<tensor::EmptyOp>())
    return result;
  return getCombinerRule(combiner)(b, {result, narrow(b, init)});
}

} // namespace qopt::raising
