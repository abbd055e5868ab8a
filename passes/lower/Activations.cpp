// Each of these activations is `p(x) + q(x) * gate(r(x))`, with polynomials p,
// q and r. The scalar ops are evaluated in that form, and the result is
// compared.

#include "passes/lower/Activations.h"

#include "passes/lower/MatchPostOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::lower {
namespace {

/// Coefficients, from the constant one up.
using Cubic = std::array<double, 4>;

enum class Gate : uint8_t { None, Exp, Logistic, Erf, Tanh, Clamp };

/// `plain + gated * gate(argument)`.
struct GatedForm {
  Cubic plain = {}, gated = {};
  Gate gate = Gate::None;
  Cubic argument = {};
  double min = -INFINITY, max = INFINITY;
};
using MaybeForm = std::optional<GatedForm>;

/// Within the rounding of a few float constants.
bool isNear(const Cubic &a, const Cubic &b) {
  return llvm::equal(a, b, [](double x, double y) {
    return std::abs(x - y) <= 1e-6 * std::abs(y);
  });
}

std::optional<double> asConstant(const GatedForm &form) {
  if (form.gate != Gate::None || form.plain != Cubic{form.plain[0]})
    return std::nullopt;
  return form.plain[0];
}

/// Fails beyond the third degree.
bool multiplyBy(Cubic &a, const Cubic &b) {
  std::array<double, 7> product = {};
  for (size_t i : llvm::seq(a.size()))
    for (size_t j : llvm::seq(b.size()))
      product[i + j] += a[i] * b[j];
  std::copy_n(product.begin(), a.size(), a.begin());
  return llvm::all_of(llvm::drop_begin(product, a.size()),
                      std::logical_not<>());
}

/// For commutative ops, of which only one operand may have a gate.
bool putGateFirst(GatedForm &a, GatedForm &b) {
  if (b.gate != Gate::None || asConstant(a))
    std::swap(a, b);
  return b.gate == Gate::None;
}

MaybeForm addForms(GatedForm a, GatedForm b) {
  if (!putGateFirst(a, b))
    return std::nullopt;
  for (auto [sum, term] : llvm::zip(a.plain, b.plain))
    sum += term;
  return a;
}

MaybeForm multiplyForms(GatedForm a, GatedForm b) {
  if (!putGateFirst(a, b) || !multiplyBy(a.plain, b.plain) ||
      !multiplyBy(a.gated, b.plain))
    return std::nullopt;
  return a;
}

MaybeForm applyGate(Gate gate, const GatedForm &a) {
  if (a.gate != Gate::None)
    return std::nullopt;
  return GatedForm{{}, {1}, gate, a.plain};
}

MaybeForm divideForms(const GatedForm &a, GatedForm b) {
  if (std::optional<double> divisor = asConstant(b))
    return multiplyForms(a, {{1 / *divisor}});
  if (b.gate != Gate::Exp || b.plain != Cubic{1} || b.gated != Cubic{1})
    return std::nullopt;
  multiplyBy(b.argument, {-1});
  return multiplyForms(a, {{}, {1}, Gate::Logistic, b.argument});
}

MaybeForm clampForm(GatedForm a, GatedForm b, bool fromBelow) {
  std::optional<double> bound =
      putGateFirst(a, b) ? asConstant(b) : std::nullopt;
  MaybeForm clamped = a.gate == Gate::Clamp ? a : applyGate(Gate::Clamp, a);
  if (!bound || !clamped || clamped->plain != Cubic{} ||
      clamped->gated != Cubic{1})
    return std::nullopt;
  for (double *limit : {&clamped->min, &clamped->max})
    *limit = fromBelow ? std::max(*limit, *bound) : std::min(*limit, *bound);
  return clamped;
}

MaybeForm evaluateForm(Operation *op, ArrayRef<GatedForm> in) {
  if (std::optional<double> constant = getScalarConstant(op->getResult(0)))
    return GatedForm{{*constant}};
  return llvm::TypeSwitch<Operation *, MaybeForm>(op)
      .Case([&](arith::AddFOp) { return addForms(in[0], in[1]); })
      .Case([&](arith::MulFOp) { return multiplyForms(in[0], in[1]); })
      .Case([&](arith::DivFOp) { return divideForms(in[0], in[1]); })
      .Case([&](arith::NegFOp) { return multiplyForms(in[0], {{-1}}); })
      .Case([&](arith::MaximumFOp) {
        return clampForm(in[0], in[1], /*fromBelow=*/true);
      })
      .Case([&](arith::MinimumFOp) {
        return clampForm(in[0], in[1], /*fromBelow=*/false);
      })
      .Case([&](math::ExpOp) { return applyGate(Gate::Exp, in[0]); })
      .Case([&](math::ErfOp) { return applyGate(Gate::Erf, in[0]); })
      .Case([&](math::TanhOp) { return applyGate(Gate::Tanh, in[0]); })
      .Default([](Operation *) { return std::nullopt; });
}

std::optional<ActivationMatch> identify(const GatedForm &y) {
  using kernel::Activation;
  const Cubic &r = y.argument;
  if (isNear(y.plain, {0, 0.5}) && isNear(y.gated, {0, 0.5})) {
    constexpr double kSlope = llvm::numbers::sqrt2 * llvm::numbers::inv_sqrtpi;
    if (y.gate == Gate::Erf && isNear(r, {0, llvm::numbers::inv_sqrt2}))
      return ActivationMatch{Activation::GeluErf};
    if (y.gate == Gate::Tanh && isNear(r, {0, kSlope, 0, 0.044715 * kSlope}))
      return ActivationMatch{Activation::GeluTanh};
  }
  if (y.plain != Cubic{})
    return std::nullopt;
  if (y.gate == Gate::Logistic && isNear(y.gated, {0, 1}) &&
      r == Cubic{0, r[1]})
    return ActivationMatch{Activation::Swish, static_cast<float>(r[1])};
  if (y.gate == Gate::Clamp && y.min == 0 && std::isnormal(y.max) &&
      isNear(y.gated, {0, 1 / y.max}) && r == Cubic{r[0], r[1]})
    return ActivationMatch{Activation::HardSwish,
                           static_cast<float>(r[1] / y.max),
                           static_cast<float>(r[0] / y.max)};
  return std::nullopt;
}

} // namespace

std::optional<ActivationMatch> matchActivation(BlockArgument x, Value y) {
  DenseMap<Value, GatedForm> forms = {{x, {{0, 1}}}};
  for (Operation &op : *x.getOwner()) {
    if (op.getNumResults() != 1 || !op.getResult(0).getType().isF32() ||
        !llvm::all_of(op.getOperands(),
                      [&](Value operand) { return forms.contains(operand); }))
      continue;
    auto operands = llvm::map_to_vector<2>(
        op.getOperands(), [&](Value operand) { return forms.at(operand); });
    if (MaybeForm form = evaluateForm(&op, operands))
      forms[op.getResult(0)] = *form;
  }
  return forms.contains(y) ? identify(forms.at(y)) : std::nullopt;
}

} // namespace qopt::lower
