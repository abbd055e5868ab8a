// Decides, from shapes alone, how arrays are cut into a model's batches.

#ifndef QOPT_LIB_DATA_BATCHING_H
#define QOPT_LIB_DATA_BATCHING_H

#include "lib/data/Samples.h"

namespace qopt {

struct BatchPlan {
  /// The model's inputs, with no dimension left open.
  std::vector<TensorSpec> specs;
  int64_t numSamples = 0;
  int64_t samplesPerBatch = 0;

  int64_t getNumBatches() const {
    return (numSamples + samplesPerBatch - 1) / samplesPerBatch;
  }
  /// Batch number `index`, with its tensors zero-filled.
  Batch makeBatch(int64_t index) const;
};

/// For an array that must be one batch as it is.
llvm::Error checkShape(const TensorSpec &input, llvm::ArrayRef<int64_t> shape);

/// `dataShapes[i]` is the shape of the array for `inputs[i]`. The first input
/// is the one whose samples are counted.
llvm::Expected<BatchPlan> planBatches(llvm::ArrayRef<TensorSpec> inputs,
                                      llvm::ArrayRef<Shape> dataShapes,
                                      OpenBatch openBatch);

/// For a file in a folder, which is one sample or batch. It is never cut along
/// an open axis 0, since that could as well be a length.
llvm::Expected<BatchPlan> planSeparateFile(llvm::ArrayRef<TensorSpec> inputs,
                                           llvm::ArrayRef<Shape> dataShapes);

/// The bytes of `tensor` that come before its filler rows.
llvm::MutableArrayRef<char> dropFiller(Tensor &tensor, int64_t fillerRows);

/// Copies the last real row of each input into the filler rows.
void repeatLastSample(Batch &batch);

} // namespace qopt

#endif // QOPT_LIB_DATA_BATCHING_H
