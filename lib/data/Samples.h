// Streams the user's data to a model, one batch at a time.

#ifndef QOPT_LIB_DATA_SAMPLES_H
#define QOPT_LIB_DATA_SAMPLES_H

#include "lib/data/Tensor.h"

#include "llvm/Support/Error.h"

#include <memory>

namespace qopt {

enum class ResizeMode : uint8_t {
  /// Scales the shorter side to fit, then cuts out the middle.
  Fit,
  /// Cuts out the middle, with no scaling.
  Crop,
  /// Scales each side on its own.
  Stretch,
};

/// Images become `(pixel - mean) / std`, on pixel values from 0 to 255.
struct ImageOptions {
  bool asksForImages() const { return !mean.empty() || !std.empty() || bgr; }
  /// For samples that are not images.
  llvm::Error checkUnused() const;
  /// Empty, one value, or one per channel in the model's order.
  std::vector<float> mean, std;
  ResizeMode resize = ResizeMode::Fit;
  bool bgr = false;
};

/// How to cut a single array file when a model leaves axis 0 of an input open.
/// The files in a folder always go in one by one.
enum class OpenBatch : uint8_t {
  OneSample,
  AllSamples,
};

struct Batch {
  /// In the order and types of the model's inputs, with no dimension open.
  std::vector<Tensor> inputs;
  /// The position of this batch in the data's natural order.
  int64_t index = 0;
  /// Unique, and tells the user where in the data this batch is.
  std::string name;
  /// The position of this batch's first sample in the data's natural order.
  int64_t firstSample = 0;
  /// Without the filler.
  int64_t numSamples = 0;
  /// How many rows at the end of axis 0 only repeat the last sample, to fill
  /// a model's fixed batch. From a folder, any batch may have some.
  int64_t fillerRows = 0;
};

/// Samples whose number may be known only at their end.
class BatchSource {
public:
  virtual ~BatchSource() = default;

  /// Nothing after the last batch. There is at least one.
  virtual llvm::Expected<std::optional<Batch>> nextIfAny() = 0;
  virtual std::optional<int64_t> getNumSamplesIfKnown() const = 0;
};

/// Samples in files. Holds one batch in memory, however large the data.
class SampleStream : public BatchSource {
public:
  /// Opens a .npz file, a .npy file, or a folder of those, of ONNX test data
  /// sets or of images. Checks names, types and shapes against `inputs`.
  static llvm::Expected<std::unique_ptr<SampleStream>>
  open(llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs,
       const ImageOptions &images, OpenBatch openBatch);

  virtual int64_t getNumSamples() const = 0;
  /// At least one.
  virtual int64_t getNumBatches() const = 0;
  /// To be called at most `getNumBatches` times. Batches of equal shapes come
  /// in a row, because each change of shape costs a compilation.
  virtual llvm::Expected<Batch> next() = 0;

  std::optional<int64_t> getNumSamplesIfKnown() const final {
    return getNumSamples();
  }
};

} // namespace qopt

#endif // QOPT_LIB_DATA_SAMPLES_H
