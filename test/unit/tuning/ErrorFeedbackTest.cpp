#include "lib/tuning/ErrorFeedback.h"

#include <gmock/gmock.h>

#include <random>

using namespace qopt;
using testing::ElementsAre;

namespace {

MomentBlock measure(const std::vector<float> &rows, int64_t width) {
  Moments moments({{}, 1, width});
  auto count = static_cast<int64_t>(rows.size()) / width;
  moments.add(rows.data(), {count, width}, count);
  return moments.blocks.front();
}

std::vector<float> roundOn(const MomentBlock &block, std::vector<float> steps,
                           Pairs pairs = Pairs::None) {
  ErrorFeedback(block).round(steps, 127, pairs);
  return steps;
}

std::vector<float> repeat(std::vector<float> rows) {
  for (int i = 0; i < 8; ++i)
    llvm::append_range(rows, std::vector(rows));
  return rows;
}

TEST(MomentsTest, SlidesOverThePadding) {
  Moments moments({{{/*size=*/2, /*stride=*/1, /*dilation=*/1, 1, 0}}, 1, 1});
  // The windows are (0, 1), (1, 2) and (2, 3).
  moments.add(std::vector<float>{1, 2, 3}.data(), {1, 3, 1}, 100);
  EXPECT_THAT(moments.blocks[0].sums, ElementsAre(3, 6));
  EXPECT_THAT(moments.blocks[0].products, ElementsAre(5, 8, 8, 14));
}

TEST(ErrorFeedbackTest, UnrelatedInputsRoundToNearest) {
  MomentBlock block = measure(repeat({1, 0, -1, 0, 0, 1, 0, -1}), 2);
  EXPECT_THAT(roundOn(block, {0.4, 2.4}), ElementsAre(0, 2));
}

TEST(ErrorFeedbackTest, EqualInputsShareTheirError) {
  MomentBlock block = measure(repeat({1, 1, -1, -1}), 2);
  EXPECT_THAT(roundOn(block, {0.4, 2.4}), ElementsAre(0, 3));
}

TEST(ErrorFeedbackTest, ErrorsThatCancelAddLittleNoise) {
  ErrorFeedback feedback(measure(repeat({1, 1, -1, -1}), 2));
  std::vector<float> cancelling = {0.4, 2.6}, adding = {0.25, 2.2};
  EXPECT_NEAR(feedback.round(cancelling, 127, Pairs::None), 0, 0.005);
  EXPECT_NEAR(feedback.round(adding, 127, Pairs::None), 0.45 * 0.45, 0.005);
}

TEST(ErrorFeedbackTest, KeepsToTheLimits) {
  MomentBlock block = measure(repeat({1, 1, -1, -1}), 2);
  EXPECT_THAT(roundOn(block, {0.4, 127.4}), ElementsAre(0, 127));
  EXPECT_THAT(roundOn(block, {64.4, 64.4}), ElementsAre(64, 65));
  EXPECT_THAT(roundOn(block, {64.4, 64.4}, Pairs::InTaps), ElementsAre(64, 64));
}

TEST(ErrorFeedbackTest, LimitsPairsAcrossTaps) {
  MomentBlock block = measure(repeat({1, 1, -1, -1}), 2);
  block.numChannels = 1;
  EXPECT_THAT(roundOn(block, {64.4, 64.4}, Pairs::InTaps), ElementsAre(64, 65));
  EXPECT_THAT(roundOn(block, {64.4, 64.4}, Pairs::AcrossTaps),
              ElementsAre(64, 64));
}

TEST(ErrorFeedbackTest, SilentOrInfiniteInputsRoundToNearest) {
  for (float value : {0.0F, INFINITY})
    EXPECT_THAT(roundOn(measure({value, value}, 2), {0.4, 2.4}),
                ElementsAre(0, 2));
}

TEST(ErrorFeedbackTest, HalvesTheErrorOnFreshCorrelatedInputs) {
  constexpr int64_t kWidth = 32, kRows = 1024;
  std::mt19937 random(1); // NOLINT(cert-*): a test is seeded.
  std::normal_distribution<float> normal;
  auto drawWalks = [&] {
    std::vector<float> rows(kRows * kWidth);
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i] = normal(random) + (i % kWidth > 0 ? rows[i - 1] : 0);
    return rows;
  };
  MomentBlock block = measure(drawWalks(), kWidth);
  std::vector<float> fresh = drawWalks(), weights(kWidth);
  double ofFeedback = 0, ofNearest = 0;
  for (int filter = 0; filter < 16; ++filter) {
    std::generate(weights.begin(), weights.end(),
                  [&] { return 20 * normal(random); });
    std::vector<float> rounded = roundOn(block, weights);
    for (int64_t row = 0; row < kRows; ++row) {
      double own = 0, nearest = 0;
      for (int64_t i = 0; i < kWidth; ++i) {
        own += fresh[row * kWidth + i] * (rounded[i] - weights[i]);
        nearest +=
            fresh[row * kWidth + i] * (std::round(weights[i]) - weights[i]);
      }
      ofFeedback += own * own;
      ofNearest += nearest * nearest;
    }
  }
  EXPECT_LT(ofFeedback, ofNearest / 2);
}

} // namespace
