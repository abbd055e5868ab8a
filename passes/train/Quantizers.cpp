#include "passes/train/Quantizers.h"

#include <cmath>

using namespace mlir;

namespace qopt::train {

/// A notable change of a scale, as a part of it.
static constexpr double kScaleUnit = 0.1;

ElementsAttr makeFloats(Builder &b, ArrayRef<int64_t> shape,
                        const std::vector<float> &values) {
  return qnn::makeElements(RankedTensorType::get(shape, b.getF32Type()),
                           values);
}

qnn::Shape getScalesShape(const qnn::QuantParams &params, int64_t rank) {
  if (!params.axis)
    return {};
  qnn::Shape shape(rank, 1);
  shape[*params.axis] = static_cast<int64_t>(params.getNumChannels());
  return shape;
}

Expr createLearned(ImplicitLocOpBuilder &b, const Twine &key,
                   ElementsAttr value, ElementsAttr unit) {
  return {b, qnn::VariableOp::create(b, value.getType(), b.getStringAttr(key),
                                     value, unit, /*seen=*/nullptr,
                                     /*decay=*/nullptr)};
}

/// The least scale of an observer, and of LSQ, that starts at `scale`.
static double findLeastScale(double scale) {
  constexpr double kUsual = 1e-5, kMostShare = 1.0 / 16;
  return std::min(kUsual, scale * kMostShare);
}

namespace {
/// One tensor's quantizer.
class QuantizerBuilder {
public:
  QuantizerBuilder(Expr x, const qnn::QuantParams &params, qnn::Levels levels,
                   StringRef name, const InsertFakeQuantPassOptions &options)
      : x(x), b(x.getBuilder()), params(params), levels(levels), name(name),
        options(options), shape(getScalesShape(params, x.getRank())) {}

  /// For each channel, if given: an observer's scale stays above this share of
  /// its first.
  ArrayRef<double> leastShares;

  Expr buildFixed(qnn::Estimator estimator) const {
    ElementsAttr scales = fromScales([&](double s) { return startAt(s); });
    return round(x.lift(qnn::createConstant(b, b.getLoc(), scales)), estimator);
  }

  Expr buildLearned() const {
    if (options.method == Finetuning::Tqt) {
      Expr exponent = createLearned(
          b, name + "/log2_step",
          fromScales([&](double s) { return std::log2(startAt(s)); }),
          fromScales([](double) { return kScaleUnit * llvm::numbers::log2e; }));
      return round((exponent * llvm::numbers::ln2).apply<qnn::ExpOp>(),
                   qnn::Estimator::Tqt);
    }
    Expr step = createLearned(
        b, name + "/step",
        fromScales([](double s) { return s - findLeastScale(s); }),
        fromScales([](double s) { return s * kScaleUnit; }));
    return round(step.apply<qnn::AbsOp>() + buildLeastScale(),
                 qnn::Estimator::Lsq);
  }

  Expr buildObserved(bool isSymmetric, double decay,
                     qnn::Estimator estimator) const {
    auto lowest = static_cast<double>(params.min),
         highest = static_cast<double>(params.max),
         zeroPoint = static_cast<double>(params.getZeroPoint());
    if (levels == qnn::Levels::Narrow)
      ++lowest;
    auto cover = [&](Expr extent, double steps) {
      return (extent / steps).combine<qnn::MaxOp>(buildLeastScale());
    };
    if (isSymmetric) {
      double steps = (highest - lowest) / (zeroPoint == lowest ? 1 : 2);
      Expr threshold =
          observe("threshold", x.apply<qnn::AbsOp>(), steps, decay);
      return round(cover(threshold, steps), estimator);
    }
    Expr above = observe("above", x, highest - zeroPoint, decay);
    Expr below = observe("below", -x, zeroPoint - lowest, decay);
    Expr scale = cover(above + below, highest - lowest);
    return round(scale, estimator,
                 (below / scale).apply<qnn::RoundOp>() + lowest);
  }

private:
  /// A power of two starts above the scale, so that it clips no more.
  double startAt(double scale) const {
    return options.powerOfTwo ? std::exp2(std::ceil(std::log2(scale))) : scale;
  }

  ElementsAttr fromScales(function_ref<double(double)> map) const {
    std::vector<float> values;
    for (double scale : params.scales)
      values.push_back(static_cast<float>(map(scale)));
    return makeFloats(b, shape, values);
  }

  Expr buildLeastScale() const {
    std::vector<float> least;
    for (auto [channel, scale] : llvm::enumerate(params.scales))
      least.push_back(static_cast<float>(
          std::max(findLeastScale(scale),
                   leastShares.empty() ? 0 : scale * leastShares[channel])));
    if (llvm::all_equal(least))
      return x.lift(double{least.front()});
    return x.lift(
        qnn::createConstant(b, b.getLoc(), makeFloats(b, shape, least)));
  }

  /// Follows the largest of `values` and 0, from as many `steps`.
  Expr observe(StringRef role, Expr values, double steps, double decay) const {
    qnn::Shape axes;
    for (int64_t axis : llvm::seq(x.getRank()))
      if (axis != params.axis)
        axes.push_back(axis);
    Expr largest = axes.empty() ? values : values.apply<qnn::ReduceMaxOp>(axes);
    Expr seen = largest.reshape(shape).apply<qnn::ReluOp>();
    return x.lift(
        qnn::VariableOp::create(
            b, seen.value.getType(), b.getStringAttr(name + "/" + role),
            fromScales([&](double s) { return s * steps; }),
            /*unit=*/nullptr, seen.value,
            decay < 1 ? b.getF32FloatAttr(static_cast<float>(decay)) : nullptr)
            .getResult());
  }

  Expr round(Expr scale, qnn::Estimator estimator,
             std::optional<Expr> zeroPoint = std::nullopt) const {
    if (!zeroPoint)
      zeroPoint = x.lift(static_cast<double>(params.getZeroPoint()));
    return x.apply<qnn::FakeQuantOp>(scale.value, zeroPoint->value,
                                     params.width, levels, estimator,
                                     options.powerOfTwo);
  }

  Expr x;
  ImplicitLocOpBuilder &b;
  const qnn::QuantParams &params;
  qnn::Levels levels;
  StringRef name;
  const InsertFakeQuantPassOptions &options;
  qnn::Shape shape;
};
} // namespace

Expr roundBias(Expr bias, qnn::FakeQuantOp ofInput,
               qnn::FakeQuantOp ofWeights) {
  constexpr int kAccumulatorBits = 32;
  auto findStep = [&](qnn::FakeQuantOp op) {
    Expr scale = bias.lift(op.getScale());
    if (!op.getPowerOfTwo())
      return scale;
    Expr exponent = scale.apply<qnn::LogOp>() * llvm::numbers::log2e;
    return (exponent.apply<qnn::RoundOp>() * llvm::numbers::ln2)
        .apply<qnn::ExpOp>();
  };
  Expr ofChannels = findStep(ofWeights);
  if (ofChannels.getRank() > 0)
    ofChannels = ofChannels.reshape(bias.getShape());
  Expr step = ofChannels * findStep(ofInput);
  return bias.apply<qnn::FakeQuantOp>(
      step.value, bias.lift(0.0).value, kAccumulatorBits, qnn::Levels::Signed,
      qnn::Estimator::Ste, ofWeights.getPowerOfTwo());
}

std::string Quantizers::claimName(const Twine &stem) {
  std::string name = stem.str();
  for (int suffix = 1; !names.insert(name).second; ++suffix)
    name = (stem + "_" + Twine(suffix)).str();
  return name;
}

Expr Quantizers::roundActivation(Expr x, const qnn::QuantParams &params,
                                 bool isSymmetric, StringRef name) const {
  QuantizerBuilder builder(
      x, params, params.isSigned ? qnn::Levels::Signed : qnn::Levels::Unsigned,
      name, options);
  qnn::Estimator estimator =
      options.clipGradients ? qnn::Estimator::Clip : qnn::Estimator::Ste;
  if (options.freezeActivations)
    return builder.buildFixed(estimator);
  return options.method == Finetuning::Ste
             ? builder.buildObserved(isSymmetric, options.decay, estimator)
             : builder.buildLearned();
}

Expr Quantizers::roundWeights(Expr weights, const qnn::QuantParams &params,
                              bool areFixed, ArrayRef<double> leastShares,
                              StringRef name) const {
  // Only a learned scale can put the lowest level to use.
  bool isLearned = !areFixed && options.method != Finetuning::Ste;
  QuantizerBuilder builder(
      weights, params, isLearned ? qnn::Levels::Signed : qnn::Levels::Narrow,
      name, options);
  if (areFixed)
    return builder.buildFixed(qnn::Estimator::Ste);
  if (isLearned)
    return builder.buildLearned();
  builder.leastShares = leastShares;
  return builder.buildObserved(/*isSymmetric=*/true, /*decay=*/0,
                               qnn::Estimator::Ste);
}

} // namespace qopt::train
