#include "dialects/qnn/FixedPoint.h"

#include <algorithm>
#include <cmath>

namespace qopt::qnn {

int countBits(double magnitude) {
  return magnitude <= 0 ? 1 : std::ilogb(std::ceil(magnitude)) + 2;
}

int64_t shiftRight(int64_t x, int bits, bool tiesAway) {
  if (bits == 0)
    return x;
  return (x + (int64_t{1} << (bits - 1)) - (tiesAway && x < 0)) >> bits;
}

FixedPoint FixedPoint::wide(double factor) {
  int exponent = 0;
  int64_t multiplier = std::llround(std::frexp(factor, &exponent) * 0x1p31);
  if (multiplier > INT32_MAX) {
    multiplier /= 2;
    ++exponent;
  }
  // Any value but 0 saturates, or any value vanishes.
  if (exponent > 31)
    return {INT32_MAX, 0};
  if (31 - exponent > kMaxWideShift || multiplier == 0)
    return {0, 0};
  return {static_cast<int32_t>(multiplier), 31 - exponent};
}

/// The nearest with a multiplier of `bits`, sign included.
static FixedPoint approximate(double factor, int bits) {
  if (factor >= INT32_MAX)
    return {INT32_MAX, 0};
  int shift =
      std::clamp(bits - 2 - std::ilogb(factor), 0, FixedPoint::kMaxNarrowShift);
  double exact = std::ldexp(factor, shift), rounded = std::nearbyint(exact);
  // A factor too large for `bits` needs no shift, and saturates instead.
  if (shift > 0)
    rounded = std::min(rounded, static_cast<double>(getLargest(bits)));
  FixedPoint result{static_cast<int32_t>(rounded), shift};
  for (; rounded == exact && result.multiplier % 2 == 0 && result.shift > 0;
       --result.shift)
    result.multiplier /= 2;
  return result;
}

FixedPoint FixedPoint::narrow(double factor, int inputBits, int keptBits) {
  FixedPoint whole = approximate(factor, std::max(32 - inputBits, 2));
  if (inputBits <= keptBits ||
      std::ldexp(whole.multiplier, -whole.shift) == factor)
    return whole;
  int dropped = inputBits - keptBits;
  FixedPoint result = approximate(std::ldexp(factor, dropped), 32 - keptBits);
  result.preShift = dropped;
  return result;
}

int64_t FixedPoint::apply(int64_t x, bool isNarrow, bool tiesAway) const {
  if (isNarrow)
    x = std::clamp<int64_t>(shiftRight(x, preShift, tiesAway), -getInputLimit(),
                            getInputLimit());
  return shiftRight(x * multiplier, shift, tiesAway);
}

} // namespace qopt::qnn
