// Softmax in integers: a table of exponentials, their sum, and a division.

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/IntegerRules.h"

#include <cmath>

using namespace mlir;

namespace qopt::integer {

using qnn::QuantParams;

static constexpr double kShortRowLambda = 10;

/// Scores further than lambda below the largest are not told apart, and a long
/// row has many. Its sum must still fit.
static double chooseLambda(std::optional<int64_t> length) {
  if (!length)
    return 11;
  double logLength = std::log(static_cast<double>(*length));
  return std::min(
      {std::max(logLength + 7, kShortRowLambda), 14.0, 21 - logLength});
}

/// A finer scale than 2^-9 would only make the table longer. The change is by a
/// power of two, which is exact however large a mask is.
static double chooseScoreScale(const QuantParams &params) {
  if (params.axis)
    return 0x1p-9;
  return std::ldexp(params.getScale(),
                    std::max(0, -9 - std::ilogb(params.getScale())));
}

Form convertSoftmax(IntegerForms &forms, qnn::SoftmaxOp op) {
  constexpr int kResultBits = 15;
  ImplicitLocOpBuilder &b = forms.b;
  qnn::Shape axes = {op.getAxisAttr().getInt()};
  std::optional<double> given = qnn::Recipe::ofModel(op).softmaxLambda;
  double lambda =
      given.value_or(chooseLambda(qnn::countReduced(op.getInput(), axes)));
  auto limited = [](double scale, int64_t min, int64_t max) {
    QuantParams params = QuantParams::perTensor(16, /*isSigned=*/true, scale);
    params.min = min;
    params.max = max;
    return params;
  };

  Value scores = forms.get(op.getInput());
  double scale = chooseScoreScale(QuantParams::of(scores));
  scores = forms.convert(scores, getAccumulatorOf(scale));
  Value gaps = qnn::SubOp::create(
      b, scores.getType(), scores,
      qnn::create<qnn::ReduceMaxOp>(b, b.getLoc(), scores, axes));
  int64_t window = std::max<int64_t>(1, static_cast<int64_t>(lambda / scale));
  Value index = forms.convert(gaps, limited(scale, -window, 0));

  int tableBits = qnn::countBits(std::exp(lambda));
  QuantParams entry = getAccumulatorOf(1);
  entry.max = qnn::getLargest(tableBits);
  auto entries = llvm::map_to_vector(llvm::seq(window + 1), [&](int64_t n) {
    return entry.quantize(std::exp(static_cast<double>(n) * scale));
  });
  // In a long row, all those scores together would outweigh real ones.
  if (!given && lambda != kShortRowLambda)
    entries.front() = 0;
  Value table = forms.buildConstant(window + 1, entries, getAccumulatorOf(1));
  Value powers = qnn::LookupOp::create(
      b, op.getType().clone(getElementTypeOrSelf(table)), index, table);
  Value total = qnn::create<qnn::ReduceSumOp>(b, b.getLoc(), powers, axes);

  // Where the dividend has no room for all the result's bits, the divisor gives
  // up the rest.
  int bits = std::min(kResultBits, 31 - tableBits);
  int64_t unit = qnn::getLargest(bits);
  Value one = forms.buildConstant(
      {}, unit, limited(1 / static_cast<double>(unit), 0, unit));
  Value raised = buildProduct(forms, powers, one);
  Value shares = buildQuotient(
      forms, raised,
      forms.convert(total, getAccumulatorOf(1 << (kResultBits - bits))));
  return {forms.convert(shares, limited(QuantParams::of(shares).getScale(), 0,
                                        unit << (kResultBits - bits))),
          1};
}

} // namespace qopt::integer
