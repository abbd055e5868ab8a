// Real factors as an integer multiplier and a shift.

#ifndef QOPT_DIALECTS_QNN_FIXEDPOINT_H
#define QOPT_DIALECTS_QNN_FIXEDPOINT_H

#include <cstdint>

namespace qopt::qnn {

/// The largest magnitude that `bits` hold, sign included, on both sides of 0.
constexpr int64_t getLargest(int bits) {
  return (int64_t{1} << (bits - 1)) - 1;
}

/// The fewest bits for which `getLargest` reaches a finite `magnitude`.
int countBits(double magnitude);

/// `x / 2^bits`, rounded to nearest. Ties go up, or else away from zero.
int64_t shiftRight(int64_t x, int bits, bool tiesAway = false);

/// Stands for `multiplier / 2^(preShift + shift)`. See qnn.rescale.
struct FixedPoint {
  /// With a multiplier of 31 bits, for a product of 64.
  static FixedPoint wide(double factor);
  /// For a product of 32 bits. Of its `inputBits`, a value keeps `keptBits`, or
  /// all if the multiplier is exact anyway.
  static FixedPoint narrow(double factor, int inputBits, int keptBits);

  int64_t apply(int64_t x, bool isNarrow, bool tiesAway) const;
  /// The magnitude beyond which a product of 32 bits would overflow.
  int32_t getInputLimit() const {
    return multiplier == 0 ? INT32_MAX : INT32_MAX / multiplier;
  }

  static constexpr int kMaxWideShift = 62, kMaxNarrowShift = 31;

  int32_t multiplier, shift, preShift = 0;
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_FIXEDPOINT_H
