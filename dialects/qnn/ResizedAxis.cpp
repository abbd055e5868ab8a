#include "dialects/qnn/ResizedAxis.h"

#include <cmath>
#include <numeric>

using namespace mlir;

namespace qopt::qnn {
namespace {

/// Whether positions are fractions of the axis's sizes. A factor such as 1.2 is
/// only the float nearest to what was meant, unlike 1.25, and so is a region.
bool hasExactPositions(ResizeOp op, double size, double factor) {
  if (op.getCoordinates() == Coordinates::Crop)
    return false;
  if (op.hasSizes())
    return true;
  auto isWhole = [](double x) { return x == std::floor(x); };
  if (op.getCoordinates() == Coordinates::AlignCorners)
    return isWhole(static_cast<float>(size * factor));
  constexpr int kShortBits = 12;
  return isWhole(std::ldexp(factor, kShortBits - std::ilogb(factor)));
}

/// Puts what should be a tie or an integer back on it. `x` is a few roundings
/// of doubles up to `size` away from the truth.
double snapToHalves(double x, double size) {
  double nearest = std::round(2 * x) / 2;
  return std::abs(x - nearest) <= 0x1p-48 * size ? nearest : x;
}

int64_t clampIndex(double index, const ResizedAxis &axis) {
  return static_cast<int64_t>(
      std::fmin(std::fmax(index, 0), static_cast<double>(axis.inputSize - 1)));
}

/// The filter's value at a distance from its centre.
double weigh(ResizeOp op, double d) {
  if (op.getMode() == Interpolation::Linear)
    return std::max(1 - d, 0.0);
  double a = op.getCubicCoeffA().convertToFloat();
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

} // namespace

ResizedAxis ResizedAxis::of(ResizeOp op, size_t i) {
  int64_t index = op.getAxes()[i];
  ResizedAxis axis;
  axis.index = index;
  axis.inputSize = op.getInput().getType().getDimSize(index);
  axis.factor = op.getFactors()[i];
  auto from = static_cast<double>(axis.inputSize);
  auto to = static_cast<double>(op.getType().getDimSize(index));
  // As in ONNX's reference, a size from a factor counts before it is rounded.
  bool isExact = hasExactPositions(op, from, axis.factor);
  double exact = from * axis.factor;
  exact = op.hasSizes() ? snapToHalves(exact, to) : static_cast<float>(exact);
  axis.unroundedSize = exact;
  auto locate = [&](double x) -> double {
    double centre = (x + 0.5) / axis.factor - 0.5;
    switch (op.getCoordinates()) {
    case Coordinates::HalfPixel:
      return centre;
    case Coordinates::HalfPixelSymmetric:
      return centre + from / 2 * (1 - to / exact);
    case Coordinates::PytorchHalfPixel:
      return to > 1 ? centre : 0;
    case Coordinates::AlignCorners:
      return to > 1 ? x * (from - 1) / (exact - 1) : 0;
    case Coordinates::Asymmetric:
      return x / axis.factor;
    case Coordinates::Crop:
      double start = (*op.getRegion())[i];
      double end = (*op.getRegion())[op.getAxes().size() + i];
      return (start + (end - start) * (to > 1 ? x / (exact - 1) : 0.5)) *
             (from - 1);
    }
    llvm_unreachable("unknown coordinates");
  };
  // Rounding to f32 undoes the error of an inexact factor, as it does in ONNX
  // Runtime. On a long axis it would also move positions that are exact.
  for (int64_t x : llvm::seq(op.getType().getDimSize(index))) {
    double source = locate(static_cast<double>(x));
    axis.sources.push_back(isExact ? snapToHalves(source, from)
                                   : static_cast<float>(source));
  }
  return axis;
}

bool ResizedAxis::changesNothing() const {
  return llvm::equal(sources, llvm::seq(inputSize));
}

Shape ResizedAxis::findNearest(NearestMode mode) const {
  return llvm::map_to_vector(sources, [&](double x) {
    switch (mode) {
    case NearestMode::RoundPreferFloor:
      return clampIndex(std::ceil(x - 0.5), *this);
    case NearestMode::RoundPreferCeil:
      return clampIndex(std::floor(x + 0.5), *this);
    case NearestMode::Floor:
      return clampIndex(std::floor(x), *this);
    case NearestMode::Ceil:
      return clampIndex(std::ceil(x), *this);
    }
    llvm_unreachable("unknown nearest mode");
  });
}

ResizedAxis::Filter ResizedAxis::findFilter(ResizeOp op) const {
  if (op.getMode() == Interpolation::Nearest) {
    Shape nearest = findNearest(op.getNearest());
    return {
        1, {nearest.begin(), nearest.end()}, std::vector(nearest.size(), 1.0F)};
  }
  double squeeze = op.getAntialias() ? std::min(factor, 1.0) : 1;
  auto reach = static_cast<int64_t>(
      std::ceil((op.getMode() == Interpolation::Linear ? 1 : 2) / squeeze));
  std::vector<int64_t> indices;
  std::vector<float> weights;
  for (double x : sources) {
    for (int64_t tap : llvm::seq(1 - reach, reach + 1)) {
      double index = std::floor(x) + static_cast<double>(tap);
      indices.push_back(clampIndex(index, *this));
      bool counts = !op.getExcludeOutside() ||
                    index == static_cast<double>(indices.back());
      weights.push_back(static_cast<float>(
          counts ? weigh(op, std::abs(index - x) * squeeze) : 0));
    }
    MutableArrayRef<float> row = MutableArrayRef(weights).take_back(2 * reach);
    if (float total = std::accumulate(row.begin(), row.end(), 0.0F))
      for (float &weight : row)
        weight /= total;
  }
  return {2 * reach, std::move(indices), std::move(weights)};
}

} // namespace qopt::qnn
