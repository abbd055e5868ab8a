#include "passes/integer/IntegerForms.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

#include <cmath>

using namespace mlir;

namespace qopt::integer {

using qnn::QuantParams;

/// For values that calibration missed. Every step costs a table an entry, so it
/// gets less.
static constexpr double kRoom = 1.5, kTableRoom = 1.25;

QuantParams getWideParams(double magnitude) {
  return getAccumulatorOf(raiseToPowerOfTwo(magnitude * 0x1p-22));
}

QuantParams getNarrowParams(double magnitude, int bits) {
  QuantParams params = getSymmetricParams(magnitude, bits);
  params.width = 16;
  params.scales = {raiseToPowerOfTwo(params.getScale())};
  return params;
}

/// A constant tensor, such as a mask where nothing was padded, sets no limit.
static std::optional<qnn::RealRange> findLimits(Value value) {
  std::optional<qnn::RealRange> range = qnn::findSeenRange(value);
  return range && range->min < range->max ? range : std::nullopt;
}

static double cutToCalibration(Value real, double magnitude) {
  std::optional<qnn::RealRange> range = findLimits(real);
  return range ? std::min(magnitude, kRoom * range->getMagnitude()) : magnitude;
}

void copyIdentity(Value real, Value stored, bool withRange) {
  if (StringAttr name = qnn::getTensorName(real))
    qnn::setTensorName(stored, name.strref());
  std::optional<qnn::RealRange> range = findLimits(real);
  if (range && withRange)
    qnn::setCalibratedRange(stored, *range);
}

void IntegerForms::set(Value real, Form form) {
  forms[real] = {form.stored, cutToCalibration(real, form.magnitude)};
}

InFlightDiagnostic IntegerForms::fail(Value real) {
  hasFailed = true;
  StringAttr name = qnn::getTensorName(real);
  return emitError(real.getLoc())
         << (name ? "tensor '" + name.str() + "' " : "an unnamed tensor ");
}

double IntegerForms::getMagnitude(Value real) {
  if (isTabulated(real))
    return getTable(real).magnitude;
  if (auto found = forms.find(real); found != forms.end())
    return found->second.magnitude;
  if (ElementsAttr elements = qnn::getConstant(real);
      elements && qnn::isFloatTensor(real))
    return measureRange(elements).getMagnitude();
  if (std::optional<qnn::RealRange> range = qnn::findSeenRange(real))
    return kRoom * range->getMagnitude();
  if (!hasFailed)
    fail(real) << "has no calibrated range";
  return 1;
}

double IntegerForms::getFiniteMagnitude(Value real) {
  double magnitude = getMagnitude(real);
  if (std::isfinite(magnitude))
    return magnitude;
  if (!hasFailed)
    fail(real) << "reaches infinity or NaN, which integers cannot hold";
  return 1;
}

Value IntegerForms::convert(Value value, const QuantParams &params) {
  if (!qnn::isQuantized(value.getType()) && !qnn::isFloatTensor(value))
    value = qnn::CastOp::create(
        b, qnn::getTensorType(value).clone(b.getF32Type()), value);
  return qnn::convertElements(b, b.getLoc(), value,
                              params.toType(b.getContext()));
}

Value IntegerForms::buildConstant(ArrayRef<int64_t> shape,
                                  ArrayRef<int64_t> stored,
                                  const QuantParams &params) {
  auto type = RankedTensorType::get(shape, params.toType(b.getContext()));
  Type storage = qnn::getStorageType(type);
  auto integers = llvm::map_to_vector(stored, [&](int64_t value) {
    return APInt(storage.getIntOrFloatBitWidth(), value, params.isSigned);
  });
  return qnn::ConstantOp::create(
      b, type, DenseElementsAttr::get(type.clone(storage), integers));
}

Value IntegerForms::getAs(Value real, const QuantParams &params) {
  if (!isTabulated(real))
    return convert(forms.contains(real) ? forms.at(real).stored : real, params);
  const Table &table = getTable(real);
  auto entries = llvm::map_to_vector(
      table.entries, [&](float entry) { return params.quantize(entry); });
  Value result = qnn::LookupOp::create(
      b, qnn::getTensorType(real).clone(params.toType(b.getContext())),
      table.index,
      buildConstant(static_cast<int64_t>(entries.size()), entries, params));
  copyIdentity(real, result);
  return result;
}

Value IntegerForms::get(Value real) {
  if (auto found = forms.find(real); found != forms.end())
    return found->second.stored;
  // A constant's or a table's largest value is known, and so is held exactly.
  double magnitude = getFiniteMagnitude(real);
  return getAs(real, isTabulated(real) || qnn::getConstant(real)
                         ? getSymmetricParams(magnitude, 16)
                         : getNarrowParams(magnitude));
}

Value IntegerForms::getPerTensor(Value real) {
  Value stored = get(real);
  return qnn::isPerAxis(stored.getType())
             ? convert(stored, getWideParams(getFiniteMagnitude(real)))
             : stored;
}

Value IntegerForms::getNarrow(Value real, int bits) {
  Value stored = get(real);
  QuantParams params = QuantParams::of(stored);
  if (!params.axis &&
      qnn::StoredRange::ofStorage(stored.getType()).getReach(params) <=
          qnn::getLargest(bits))
    return stored;
  return getAs(real, getNarrowParams(getFiniteMagnitude(real), bits));
}

Value IntegerForms::getTableIndex(Value source, int bits) {
  if (auto found = forms.find(source); found != forms.end()) {
    QuantParams params = QuantParams::of(found->second.stored);
    if (!params.axis && params.max - params.min < (1 << bits))
      return found->second.stored;
  }
  double max = getFiniteMagnitude(source), min = -max;
  if (std::optional<qnn::RealRange> range = findLimits(source)) {
    min = std::clamp(kTableRoom * range->min, min, 0.0);
    max = std::clamp(kTableRoom * range->max, 0.0, max);
  }
  int64_t steps = (int64_t{1} << bits) - 1;
  auto params = QuantParams::perTensor(
      16, /*isSigned=*/false,
      std::max((max - min) / static_cast<double>(steps), 0x1p-60));
  params.max = steps;
  params.zeroPoints = {std::lrint(-min / params.getScale())};
  return getAs(source, params);
}

const IntegerForms::Table &IntegerForms::getTable(Value real) {
  if (tables.at(real).index)
    return tables.at(real);
  Table table;
  table.index =
      getTableIndex(functions.getSource(real), qnn::Recipe::of(real).tableBits);
  FailureOr<std::vector<float>> entries =
      functions.evaluate(real, QuantParams::of(table.index));
  hasFailed |= failed(entries);
  table.entries = entries.value_or(std::vector<float>(1));
  for (float entry : table.entries)
    if (std::isfinite(entry))
      table.magnitude = std::max<double>(table.magnitude, std::abs(entry));
  table.magnitude = cutToCalibration(real, table.magnitude);
  return tables[real] = std::move(table);
}

} // namespace qopt::integer
