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
  /// Empty, one value, or one per channel in the model's order.
  std::vector<float> mean, std;
  ResizeMode resize = ResizeMode::Fit;
  bool bgr = false;
};

/// What to do when a model leaves axis 0 of an input open.
enum class OpenBatch : uint8_t {
  OneSample,
  /// Arrays go in whole; images still go in one by one.
  AllSamples,
};

struct Batch {
  /// In the order, types and shapes of `SampleStream::getSpecs`.
  std::vector<Tensor> inputs;
  /// The index of this batch's first sample in the data.
  int64_t firstSample = 0;
  /// How many rows at the end of axis 0 only repeat the last sample, to fill
  /// a model's fixed batch.
  int64_t fillerRows = 0;
};

/// Holds one batch in memory, however large the data.
class SampleStream {
public:
  /// Opens a .npz file, a .npy file or a folder of images, and checks names,
  /// types and shapes against the model's `inputs`.
  static llvm::Expected<std::unique_ptr<SampleStream>>
  open(llvm::StringRef path, llvm::ArrayRef<TensorSpec> inputs,
       const ImageOptions &images, OpenBatch openBatch);

  virtual ~SampleStream() = default;

  /// The model's inputs, with every open dimension settled by the data.
  virtual llvm::ArrayRef<TensorSpec> getSpecs() const = 0;
  virtual int64_t getNumSamples() const = 0;
  /// At least one.
  virtual int64_t getNumBatches() const = 0;
  /// To be called at most `getNumBatches` times.
  virtual llvm::Expected<Batch> next() = 0;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_SAMPLES_H
