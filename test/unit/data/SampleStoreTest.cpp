#include "lib/data/SampleStore.h"

#include "test/unit/data/DataFixture.h"

#include "llvm/ADT/Sequence.h"

#include <gmock/gmock.h>

using namespace qopt;
using testing::ElementsAre;

namespace {

/// Each batch starts with its own position.
void fill(SampleStore &store, llvm::ArrayRef<int64_t> widths) {
  for (auto [position, width] : llvm::enumerate(widths)) {
    Batch batch;
    batch.inputs.push_back(makeRamp({1, width}, static_cast<float>(position)));
    llvm::cantFail(store.add(batch));
  }
}

TEST(SampleStoreTest, KeepsAnEvenSpreadWithinItsLimit) {
  SampleStore store(4);
  fill(store, std::vector<int64_t>(14, 2));
  std::vector<double> kept;
  for (size_t position : llvm::seq(store.size()))
    kept.push_back(
        llvm::cantFail(store.get(position)).inputs[0].toDoubles()[0]);
  EXPECT_THAT(kept, ElementsAre(0, 4, 8, 12));
}

TEST(SampleStoreTest, SelectsTheCommonestShapes) {
  SampleStore store;
  fill(store, {5, 3, 3, 4, 3, 4});
  EXPECT_THAT(store.select(SIZE_MAX, 2),
              ElementsAre(ElementsAre(1, 2, 4), ElementsAre(3, 5)));
}

} // namespace
