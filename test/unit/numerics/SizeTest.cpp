#include "dialects/qnn/Size.h"

#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

using namespace qopt;

namespace {

TEST(SizeTest, EqualSizesLookEqual) {
  Size n = Size::dimension(0, /*isBatch=*/true), d = Size::dimension(1, false);
  EXPECT_EQ(((d + 1) / 2 + 1) / 2, (d + 3) / 4);
  EXPECT_EQ(n * (d + 2) * 6 / (3 * n), 2 * d + 4);
  EXPECT_EQ(divideUp(d, 4) * 4 % 2, 0);
  EXPECT_NE(d / 2 * 2, d);
  EXPECT_FALSE((n * d + 1).divideExactly(n));
}

TEST(SizeTest, OtherTextIsRefused) {
  for (const char *text : {"", "d", "d1+", "(d1", "(d1/0)", "d1/2", "x1"})
    EXPECT_FALSE(Size::parse(text)) << text;
}

TEST(SizeTest, RandomFormulasKeepTheirValues) {
  std::mt19937 random(0); // NOLINT(cert-msc32-c,cert-msc51-cpp)
  auto draw = [&](int64_t count) {
    return static_cast<int64_t>(random() % count);
  };
  for (int trial = 0; trial < 500; ++trial) {
    std::array<int64_t, 2> dims = {draw(40), draw(40)};
    std::vector<std::pair<Size, int64_t>> known = {
        {Size::dimension(0, true), dims[0]},
        {Size::dimension(1, false), dims[1]}};
    for (int step = 0; step < 5; ++step) {
      auto [a, x] = known.back();
      auto [b, y] = known[draw(step + 1)];
      int64_t number = 1 + draw(8);
      std::pair<Size, int64_t> choices[] = {
          {a + b, x + y},
          {a * Size::dimension(0, true), x * dims[0]},
          {a * number + 1, x * number + 1},
          {(a - number) / 3 + 3, llvm::divideFloorSigned(x - number, 3) + 3},
          {a % number, x % number},
          {divideUp(a, b + 1), llvm::divideCeilSigned(x, y + 1)}};
      known.push_back(choices[draw(std::size(choices))]);
    }
    auto [size, value] = known.back();
    EXPECT_EQ(size.substitute([&](const Size &open) {
      return dims[open.getDimension().value_or(0)];
    }),
              value)
        << size.str();
    EXPECT_EQ(Size::parse(size.str()), size) << size.str();
  }
}

} // namespace
