#include "lib/calibration/Methods.h"

#include <gmock/gmock.h>

#include <random>

using namespace qopt;
using qnn::CalibrationMethod;

namespace {

struct Observed {
  explicit Observed(const std::vector<float> &values) { add(values); }

  void add(const std::vector<float> &values) {
    auto size = static_cast<int64_t>(values.size());
    MinMax batch;
    batch.update(values.data(), size);
    extremes.merge(batch);
    distribution.update(values.data(), size, batch.getRange());
  }
  qnn::RealRange choose(CalibrationMethod method,
                        qnn::Recipe recipe = {}) const {
    recipe.method = method;
    return chooseRange(distribution, extremes.getRange(), recipe);
  }

  MinMax extremes;
  Distribution distribution;
};

std::vector<float> drawNormal(size_t count, float deviation = 1) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float &value : values)
    value = normal(random);
  return values;
}

TEST(Methods, MeanAndSigmas) {
  std::vector<float> values(50, 1);
  values.insert(values.end(), 49, -1);
  values.push_back(20);
  qnn::Recipe recipe;
  recipe.sigmas = 3;
  EXPECT_NEAR(Observed(values).choose(CalibrationMethod::MeanSigma, recipe).max,
              6.881814, 1e-6);
  recipe.sigmas = 8.7;
  EXPECT_EQ(Observed(values).choose(CalibrationMethod::MeanSigma, recipe).max,
            20);
}

TEST(Methods, MovingAverage) {
  MovingAverage slow;
  slow.update(2, 0.01);
  slow.update(4, 0.01);
  EXPECT_DOUBLE_EQ(slow.value, 2.02);
  Observed observed({0, 3});
  observed.add({0, 5});
  EXPECT_FLOAT_EQ(observed.choose(CalibrationMethod::MovingAverage).max, 3.2F);
}

TEST(Methods, Entropy) {
  std::vector<uint64_t> counts = {1, 0, 2, 8, 20, 40, 20, 8, 2, 0, 1};
  const double expected[] = {0.00806, 0.07512, 0.44421, 0.07992};
  for (int reach = 2; reach <= 5; ++reach)
    EXPECT_NEAR(measureDivergence(counts, reach, 5), expected[reach - 2], 1e-5);
  EXPECT_EQ(findEntropyReach(counts, 5), 2);
}

TEST(Methods, EntropyDropsAnOutlier) {
  Observed observed(drawNormal(100000));
  observed.add({30});
  EXPECT_THAT(observed.choose(CalibrationMethod::Entropy).max,
              testing::AllOf(testing::Gt(3), testing::Lt(10)));
}

TEST(Methods, PercentileOfANormal) {
  qnn::Recipe recipe;
  recipe.percentile = 97.725;
  qnn::RealRange range = Observed(drawNormal(200000))
                             .choose(CalibrationMethod::Percentile, recipe);
  EXPECT_NEAR(range.min, -2, 0.02);
  EXPECT_NEAR(range.max, 2, 0.02);
}

// Max (1960): the best uniform quantizer of 16 levels has a step of 0.3352
// sigma.
TEST(Methods, LeastSquaresOfANormal) {
  qnn::Recipe recipe;
  recipe.activationBits = 4;
  qnn::RealRange range =
      Observed(drawNormal(200000)).choose(CalibrationMethod::Mse, recipe);
  EXPECT_NEAR(range.getWidth() / 15, 0.3352, 0.02);
}

TEST(Histogram, GrowingAndMergingLoseNothing) {
  std::vector<float> small = drawNormal(1000), large = drawNormal(2000, 300);
  small.push_back(0);
  Observed grown(small), merged(large), whole(large);
  grown.add(large);
  merged.distribution.merge(Observed(small).distribution);
  whole.add(small);
  EXPECT_EQ(grown.distribution.histogram.counts,
            whole.distribution.histogram.counts);
  EXPECT_EQ(merged.distribution.histogram.counts,
            whole.distribution.histogram.counts);
  EXPECT_EQ(merged.distribution.histogram.zeros, 1U);
}

} // namespace
