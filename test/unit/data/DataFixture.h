// A scratch folder, and ways to read samples from it.

#ifndef QOPT_TEST_UNIT_DATA_DATAFIXTURE_H
#define QOPT_TEST_UNIT_DATA_DATAFIXTURE_H

#include "lib/data/NpyHeader.h"
#include "lib/data/Samples.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <gtest/gtest.h>

#include <fstream>
#include <numeric>

#define EXPECT_MENTIONS(text, part)                                            \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace qopt {

constexpr ElementType kF32 = ElementType::Float32;

template <typename T>
std::string pack(std::initializer_list<T> values) {
  return {reinterpret_cast<const char *>(values.begin()),
          values.size() * sizeof(T)};
}

/// Counts up from `first`.
inline Tensor makeRamp(const Shape &shape, float first = 0) {
  Tensor tensor(kF32, shape);
  auto *values = reinterpret_cast<float *>(tensor.bytes.data());
  std::iota(values, values + tensor.getNumElements(), first);
  return tensor;
}

class DataFixture : public testing::Test {
protected:
  using Values = std::vector<double>;

  struct Outcome {
    std::string error;
    int64_t numSamples = 0;
    std::vector<Batch> batches;
    /// The batches' names and their first inputs' shapes: "a:1x3 b:1x4".
    std::string order;
    /// The first input's values through all batches.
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

  void writeNpy(llvm::StringRef name, const Tensor &tensor) const {
    writeFile(name, formatNpyHeader(tensor).append(tensor.bytes.begin(),
                                                   tensor.bytes.end()));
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
    for (int64_t i = 0; i < (*stream)->getNumBatches(); ++i) {
      llvm::Expected<Batch> batch = (*stream)->next();
      if (!batch) {
        outcome.error = toString(batch.takeError());
        break;
      }
      outcome.order += (i ? " " : "") + batch->name + ":" +
                       formatShape(batch->inputs[0].shape);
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
