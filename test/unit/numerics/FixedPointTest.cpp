#include "dialects/qnn/FixedPoint.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

using namespace qopt::qnn;
using testing::FieldsAre;

namespace {

TEST(FixedPoint, CountsBitsWithTheSign) {
  EXPECT_EQ(countBits(0), 1);
  EXPECT_EQ(countBits(127), 8);
  EXPECT_EQ(countBits(127.01), 9);
  EXPECT_EQ(countBits(128), 9);
  EXPECT_EQ(getLargest(8), 127);
}

TEST(FixedPoint, RoundsTiesUpOrAway) {
  EXPECT_EQ(shiftRight(5, 1), 3);
  EXPECT_EQ(shiftRight(-5, 1), -2);
  EXPECT_EQ(shiftRight(-5, 1, /*tiesAway=*/true), -3);
  EXPECT_EQ(shiftRight(-5, 0, /*tiesAway=*/true), -5);
}

TEST(FixedPoint, WideMultipliersHave31Bits) {
  EXPECT_THAT(FixedPoint::wide(0.3), FieldsAre(1288490189, 32, 0));
  EXPECT_THAT(FixedPoint::wide(1.5), FieldsAre(1610612736, 30, 0));
  EXPECT_THAT(FixedPoint::wide(1 - 0x1p-40), FieldsAre(1 << 30, 30, 0));
  EXPECT_THAT(FixedPoint::wide(0), FieldsAre(0, 0, 0));
  EXPECT_EQ(FixedPoint::wide(0.3).apply(1000, false, false), 300);
  EXPECT_EQ(FixedPoint::wide(1.5).apply(7, false, false), 11);
}

TEST(FixedPoint, NarrowMultipliersTakeTheBitsThatTheInputLeaves) {
  EXPECT_THAT(FixedPoint::narrow(0.3, 24, 24), FieldsAre(77, 8, 0));
  EXPECT_THAT(FixedPoint::narrow(0.75, 12, 12), FieldsAre(3, 2, 0));
  EXPECT_THAT(FixedPoint::narrow(31.75 / 500, 12, 13),
              FieldsAre(266338, 22, 0));
  EXPECT_THAT(FixedPoint::narrow(127 / 6.0 / 50000, 20, 8),
              FieldsAre(7272811, 22, 12));
  // A shift alone loses nothing.
  EXPECT_THAT(FixedPoint::narrow(0x1p-12, 32, 8), FieldsAre(1, 12, 0));
}

TEST(FixedPoint, NarrowProductsFit32BitsAndStayClose) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 10000; ++trial) {
    int bits = std::uniform_int_distribution(2, 32)(random);
    double result =
        std::exp2(std::uniform_real_distribution(4.0, 29.0)(random));
    auto largest = static_cast<double>(getLargest(bits));
    FixedPoint factor = FixedPoint::narrow(result / largest, bits, 16);
    EXPECT_LE(int64_t{factor.getInputLimit()} * factor.multiplier, INT32_MAX);
    EXPECT_LE(factor.shift, FixedPoint::kMaxNarrowShift);
    EXPECT_NEAR(
        static_cast<double>(factor.apply(getLargest(bits), true, false)),
        result, 0.5 + result * 1e-4);
  }
}

} // namespace
