// A scratch folder, and ways to read samples from it.

#ifndef QOPT_TEST_UNIT_DATA_DATAFIXTURE_H
#define QOPT_TEST_UNIT_DATA_DATAFIXTURE_H

#include "lib/data/Samples.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <gtest/gtest.h>

#include <fstream>

#define EXPECT_MENTIONS(text, part)                                            \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace qopt {

class DataFixture : public testing::Test {
protected:
  using Values = std::vector<double>;

  struct Outcome {
    std::string error;
    int64_t numSamples = 0;
    std::vector<Batch> batches;
    /// The first input's shape, and its values through all batches.
    std::string shape;
    Values values;
  };

  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("qopt-data", folder));
  }
  void TearDown() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  std::string getPath(llvm::StringRef name) const {
    return (folder + "/" + name).str();
  }

  void writeFile(llvm::StringRef name, const std::string &bytes) const {
    std::string path = getPath(name);
    ASSERT_FALSE(
        llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path)));
    std::ofstream(path, std::ios::binary) << bytes;
  }

  std::string readFile(llvm::StringRef name) const {
    std::ifstream file(getPath(name), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  Outcome readAll(llvm::StringRef name, llvm::ArrayRef<TensorSpec> inputs,
                  const ImageOptions &images = {},
                  OpenBatch openBatch = OpenBatch::OneSample) const {
    Outcome outcome;
    auto stream = SampleStream::open(getPath(name), inputs, images, openBatch);
    if (!stream) {
      outcome.error = toString(stream.takeError());
      return outcome;
    }
    outcome.numSamples = (*stream)->getNumSamples();
    outcome.shape = formatShape((*stream)->getSpecs()[0].shape);
    for (int64_t i = 0; i < (*stream)->getNumBatches(); ++i) {
      llvm::Expected<Batch> batch = (*stream)->next();
      if (!batch) {
        outcome.error = toString(batch.takeError());
        break;
      }
      llvm::append_range(outcome.values, batch->inputs[0].toDoubles());
      outcome.batches.push_back(std::move(*batch));
    }
    return outcome;
  }

private:
  llvm::SmallString<64> folder;
};

} // namespace qopt

#endif // QOPT_TEST_UNIT_DATA_DATAFIXTURE_H
