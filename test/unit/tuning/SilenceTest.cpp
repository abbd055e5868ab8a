#include "lib/tuning/Silence.h"
#include "lib/tuning/StrayBatches.h"

#include <gmock/gmock.h>

using testing::IsEmpty;
using testing::UnorderedElementsAre;

namespace qopt {
namespace {

std::vector<int64_t>
findSilentAmong(const std::vector<std::vector<float>> &batches) {
  SilenceMeter meter;
  for (auto [index, values] : llvm::enumerate(batches)) {
    std::vector<Tensor> outputs;
    for (float value : values)
      std::memcpy(
          outputs.emplace_back(ElementType::Float32, Shape{1}).bytes.data(),
          &value, sizeof(value));
    Batch batch;
    batch.index = static_cast<int64_t>(index);
    meter.add(batch, outputs);
  }
  llvm::DenseSet<int64_t> silent = meter.findSilent();
  return {silent.begin(), silent.end()};
}

TEST(SilenceTest, NeedsEveryOutputToBeFaint) {
  EXPECT_THAT(findSilentAmong({{5, 5}, {0, 0.01}, {0, 4}}),
              UnorderedElementsAre(1));
  EXPECT_THAT(findSilentAmong({{0}, {0}}), IsEmpty());
}

llvm::SmallVector<int64_t> findStraysAmong(std::vector<double> peaks,
                                           size_t count) {
  peaks.resize(count, 1);
  StrayMeter meter;
  for (auto [index, peak] : llvm::enumerate(peaks))
    meter.add(static_cast<int64_t>(index), peak);
  return meter.findStrays();
}

TEST(StrayMeterTest, NeedsAGapAndManyOthers) {
  EXPECT_THAT(findStraysAmong({1, 9, 7}, 40), UnorderedElementsAre(1, 2));
  EXPECT_THAT(findStraysAmong({1, 9, 7}, 39), IsEmpty());
  EXPECT_THAT(findStraysAmong({9, 3}, 40), IsEmpty());
}

} // namespace
} // namespace qopt
