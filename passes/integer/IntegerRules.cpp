#include "passes/integer/IntegerRules.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/RangeAnalysis.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt::integer {

using qnn::getTensorType;
using qnn::isReal;
using qnn::QuantParams;

template <typename Op>
static Value buildScaled(IntegerForms &forms, Value lhs, Value rhs, int power) {
  double scale = QuantParams::of(lhs).getScale() *
                 std::pow(QuantParams::of(rhs).getScale(), power);
  return qnn::createWithElementType<Op>(
      forms.b, forms.b.getLoc(),
      getAccumulatorOf(scale).toType(lhs.getContext()), lhs, rhs);
}

Value buildProduct(IntegerForms &forms, Value lhs, Value rhs) {
  return buildScaled<qnn::MulOp>(forms, lhs, rhs, 1);
}

Value buildQuotient(IntegerForms &forms, Value lhs, Value rhs) {
  return buildScaled<qnn::DivOp>(forms, lhs, rhs, -1);
}

/// A copy of `op` that has `operands` first, and `element` in its real results.
static ResultRange rebuild(IntegerForms &forms, Operation *op,
                           ValueRange operands, Type element) {
  Operation *copy = forms.b.clone(*op);
  copy->setOperands(0, operands.size(), operands);
  copy->setDiscardableAttrs(forms.b.getDictionaryAttr({}));
  for (Value result : copy->getResults())
    if (isReal(result))
      result.setType(getTensorType(result).clone(element));
  return copy->getResults();
}

static Value rebuildOn(IntegerForms &forms, Operation *op, Value input) {
  return rebuild(forms, op, input, getElementTypeOrSelf(input)).front();
}

static Value reinterpret(IntegerForms &forms, Value value, Type element) {
  return qnn::ReinterpretOp::create(forms.b,
                                    getTensorType(value).clone(element), value);
}

/// Brings all real operands to one scale. An op that only compares or picks
/// them then works on the plain integers.
static SmallVector<Form, 1> convertAligned(IntegerForms &forms, Operation *op,
                                           bool masks) {
  // A saturated mask is 256 times the least, which is far beyond any score.
  constexpr double kLeastWithMask = 0x1p7;
  bool adds = isa<qnn::AddOp, qnn::SubOp>(op);
  double magnitude = 0;
  bool hasMask = false;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isReal)) {
    if (masks && forms.getMagnitude(operand) >= kLeastMask) {
      hasMask = true;
      continue;
    }
    double own = forms.getFiniteMagnitude(operand);
    magnitude = adds ? magnitude + own : std::max(magnitude, own);
  }
  magnitude = std::max(magnitude, hasMask ? kLeastWithMask : 0);
  QuantParams params = getWideParams(magnitude);
  Type element = params.toType(op->getContext()), plain = forms.b.getI32Type();
  bool keepsType =
      qnn::getQuantizationRule(op) == qnn::QuantizationRule::AlignsInputs;
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : operands) {
    if (!isReal(operand))
      continue;
    operand = forms.getAs(operand, params);
    if (!keepsType)
      operand = reinterpret(forms, operand, plain);
  }
  ResultRange stored =
      rebuild(forms, op, operands, keepsType ? element : plain);
  SmallVector<Form, 1> results;
  for (auto [real, result] : llvm::zip_equal(op->getResults(), stored))
    results.push_back({!keepsType && isReal(real)
                           ? reinterpret(forms, result, element)
                           : Value(result),
                       magnitude});
  return results;
}

static Form convertSelection(IntegerForms &forms, Operation *op,
                             bool masks = false) {
  Value real = op->getOperand(0), input = forms.getPerTensor(real);
  double magnitude = forms.getMagnitude(real);
  auto injects = dyn_cast<qnn::RealAttributesOpInterface>(op);
  if (!injects)
    return {rebuildOn(forms, op, input), magnitude};

  // The values that it writes may lie between the steps, or beyond them.
  double injected = std::abs(injects.getInjectedValue());
  magnitude = std::max(forms.getFiniteMagnitude(real),
                       masks && injected >= kLeastMask ? 0 : injected);
  if (injected != 0 ||
      (isa<qnn::ClipOp>(op) && QuantParams::of(input).width <= 8))
    input = forms.getAs(real, getWideParams(magnitude));
  Value result = rebuildOn(forms, op, input);
  result.getDefiningOp<qnn::RealAttributesOpInterface>().quantizeAttributes(
      QuantParams::of(input));
  return {result, magnitude};
}

static Form convertProduct(IntegerForms &forms, qnn::MulOp op) {
  Value lhs = forms.getNarrow(op.getLhs()), rhs = forms.getNarrow(op.getRhs());
  return {buildProduct(forms, lhs, rhs),
          forms.getMagnitude(op.getLhs()) * forms.getMagnitude(op.getRhs())};
}

/// The dividend takes 31 bits, so that the quotient keeps 15 or more.
static Form convertQuotient(IntegerForms &forms, qnn::DivOp op) {
  double dividend = forms.getFiniteMagnitude(op.getLhs());
  Value lhs = forms.getAs(op.getLhs(), getWideParams(dividend * 0x1p-8));
  Value rhs = forms.getNarrow(op.getRhs());
  return {buildQuotient(forms, lhs, rhs),
          dividend / QuantParams::of(rhs).getScale()};
}

/// A dynamic number of values may be up to this.
static constexpr int64_t kMostSummed = 1 << 19;

/// The bits in which `count` values sum with no overflow.
static int getSummableBits(std::optional<int64_t> count) {
  int lost =
      qnn::countBits(static_cast<double>(count.value_or(kMostSummed - 1)));
  return std::clamp(32 - lost, 2, 16);
}

static Value buildSum(IntegerForms &forms, Value real, ArrayRef<int64_t> axes) {
  Value narrow =
      forms.getNarrow(real, getSummableBits(qnn::countReduced(real, axes)));
  Value input = forms.convert(
      narrow, getAccumulatorOf(QuantParams::of(narrow).getScale()));
  return qnn::create<qnn::ReduceSumOp>(forms.b, forms.b.getLoc(), input, axes);
}

static Form convertSum(IntegerForms &forms, qnn::ReduceSumOp op) {
  std::optional<int64_t> count = qnn::countReduced(op.getInput(), op.getAxes());
  return {buildSum(forms, op.getInput(), op.getAxes()),
          forms.getMagnitude(op.getInput()) *
              static_cast<double>(count.value_or(kMostSummed))};
}

/// The axes that an op averages whole, if that is what it does.
static std::optional<qnn::Shape> findAveragedAxes(Operation *op) {
  if (auto mean = dyn_cast<qnn::ReduceMeanOp>(op))
    return qnn::Shape(mean.getAxes());
  auto pool = dyn_cast<qnn::GlobalAveragePoolOp>(op);
  if (!pool)
    return std::nullopt;
  qnn::Window window = pool.getGeometry();
  return llvm::map_to_vector(llvm::seq(window.getRank()), [&](int64_t i) {
    return window.getSpatialAxis(i);
  });
}

static Form convertMean(IntegerForms &forms, Operation *op) {
  double magnitude = forms.getFiniteMagnitude(op->getOperand(0));
  // A sum of known length is the exact mean, on a finer scale.
  std::optional<qnn::Shape> axes = findAveragedAxes(op);
  if (int64_t count = qnn::countAveraged(op).value_or(0); axes && count > 0) {
    Value sum = buildSum(forms, op->getOperand(0), *axes);
    double scale = QuantParams::of(sum).getScale() / static_cast<double>(count);
    return {reinterpret(forms, sum,
                        getAccumulatorOf(scale).toType(op->getContext())),
            magnitude};
  }
  // Otherwise it is on the input's scale, so that is made as fine as it can be.
  QuantParams params =
      getNarrowParams(magnitude, getSummableBits(qnn::countAveraged(op)));
  return {rebuildOn(forms, op, forms.getAs(op->getOperand(0), params)),
          magnitude};
}

static Form convertStandardize(IntegerForms &forms, qnn::StandardizeOp op) {
  constexpr int64_t kMostDeviations = 64;
  std::optional<int64_t> count = qnn::countAveraged(op);
  double magnitude = std::max(forms.getFiniteMagnitude(op.getInput()),
                              std::sqrt(op.getEpsilon().convertToDouble()));
  Value input = forms.getAs(op.getInput(),
                            getNarrowParams(magnitude, getSummableBits(count)));
  QuantParams result =
      getAccumulatorOf(std::ldexp(1, -qnn::StandardizeOp::kFractionBits));
  return {rebuild(forms, op, input, result.toType(op.getContext())).front(),
          std::sqrt(static_cast<double>(
              count.value_or(kMostDeviations * kMostDeviations)))};
}

static Form convertResize(IntegerForms &forms, qnn::ResizeOp op) {
  if (op.getQuantizationRule() == qnn::QuantizationRule::KeepsScale)
    return convertSelection(forms, op);
  double overshoot = op.getMode() == qnn::Interpolation::Cubic ? 2 : 1;
  double magnitude =
      std::max(overshoot * forms.getFiniteMagnitude(op.getInput()),
               std::abs(op.getExtrapolationValue().convertToDouble()));
  return {rebuildOn(forms, op,
                    forms.getAs(op.getInput(), getNarrowParams(magnitude))),
          magnitude};
}

/// Integers stand for themselves.
static Form convertCastToReal(IntegerForms &forms, qnn::CastOp op) {
  Value input = op.getInput();
  Type type = getElementTypeOrSelf(input);
  auto [min, max] = qnn::getStorageLimits(type);
  if (max > INT32_MAX)
    input = qnn::ClipOp::create(forms.b, input.getType(), input,
                                APFloat(std::max<double>(min, INT32_MIN)),
                                APFloat(double{INT32_MAX}));
  unsigned width = type.getIntOrFloatBitWidth();
  QuantParams params =
      width == 8 || width == 16
          ? QuantParams::perTensor(width, !qnn::isUnsigned(type), 1)
          : getAccumulatorOf(1);
  if (params.width == 32)
    input = forms.b.createOrFold<qnn::CastOp>(
        getTensorType(input).clone(forms.b.getI32Type()), input);
  double magnitude = std::max(-min, max);
  // Even if calibration saw only one value, as in a mask of ones.
  if (std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(op))
    magnitude = std::min(magnitude, 2 * std::max(seen->getMagnitude(), 1.0));
  return {reinterpret(forms, input, params.toType(op.getContext())), magnitude};
}

static std::optional<Form> convertCast(IntegerForms &forms, qnn::CastOp op) {
  if (!isReal(op.getInput()))
    return convertCastToReal(forms, op);
  if (isReal(op))
    return Form{forms.get(op.getInput()), forms.getMagnitude(op.getInput())};
  if (!op.getType().getElementType().isInteger(1))
    return std::nullopt;
  Value stored = forms.getPerTensor(op.getInput());
  stored = forms.convert(stored,
                         getAccumulatorOf(QuantParams::of(stored).getScale()));
  return Form{
      rebuildOn(forms, op, reinterpret(forms, stored, forms.b.getI32Type()))};
}

/// For an op with one result.
static std::optional<Form> applyOwnRule(IntegerForms &forms, Operation *op,
                                        bool masks) {
  return llvm::TypeSwitch<Operation *, std::optional<Form>>(op)
      .Case<qnn::AveragePoolOp, qnn::GlobalAveragePoolOp, qnn::ReduceMeanOp>(
          [&](Operation *) { return convertMean(forms, op); })
      .Case<qnn::ReduceMaxOp, qnn::ReduceMinOp, qnn::SliceOp>(
          [&](Operation *) { return convertSelection(forms, op); })
      .Case([&](qnn::CastOp cast) { return convertCast(forms, cast); })
      .Case([&](qnn::DivOp div) { return convertQuotient(forms, div); })
      .Case([&](qnn::MulOp mul) { return convertProduct(forms, mul); })
      .Case([&](qnn::ReduceSumOp sum) { return convertSum(forms, sum); })
      .Case([&](qnn::ResizeOp resize) { return convertResize(forms, resize); })
      .Case([&](qnn::SoftmaxOp softmax) {
        return convertSoftmax(forms, softmax);
      })
      .Case([&](qnn::StandardizeOp norm) {
        return convertStandardize(forms, norm);
      })
      .Default([&](Operation *) -> std::optional<Form> {
        if (qnn::getQuantizationRule(op) != qnn::QuantizationRule::KeepsScale)
          return std::nullopt;
        return convertSelection(forms, op, masks);
      });
}

SmallVector<Form, 1> applyRule(IntegerForms &forms, Operation *op, bool masks) {
  if (qnn::getQuantizationRule(op) == qnn::QuantizationRule::AlignsInputs ||
      op->hasTrait<qnn::ComparesValues>())
    return convertAligned(forms, op, masks);
  if (std::optional<Form> form = applyOwnRule(forms, op, masks))
    return {*form};
  return {};
}

} // namespace qopt::integer
