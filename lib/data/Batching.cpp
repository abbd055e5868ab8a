#include "lib/data/Batching.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace qopt {
namespace {

/// How one array is cut.
struct Split {
  /// One batch. Only axis 0 may still be open.
  Shape shape;
  int64_t numSamples;

  bool isOpen() const { return !shape.empty() && shape[0] == kAnySize; }
  /// A batch without rows counts as one sample.
  int64_t getBatchSize() const {
    return shape.empty() ? 1 : std::max<int64_t>(shape[0], 1);
  }
  int64_t getNumBatches() const {
    return divideCeil(numSamples, getBatchSize());
  }
  bool needsFiller() const { return numSamples % getBatchSize() != 0; }
};

bool matches(ArrayRef<int64_t> data, ArrayRef<int64_t> model) {
  return llvm::equal(data, model, [](int64_t found, int64_t expected) {
    return expected == kAnySize || found == expected;
  });
}

bool lacksBatchAxis(ArrayRef<int64_t> data, ArrayRef<int64_t> model) {
  return !model.empty() && model[0] != 0 && matches(data, model.drop_front());
}

std::optional<Split> splitArray(ArrayRef<int64_t> data,
                                ArrayRef<int64_t> model) {
  auto wholeBatches = [](int64_t count, ArrayRef<int64_t> shape) {
    Split split{Shape(shape), count};
    split.numSamples *= split.getBatchSize();
    return split;
  };
  auto rows = [](int64_t count, int64_t batchSize, ArrayRef<int64_t> sample) {
    Split split{{batchSize}, count};
    append_range(split.shape, sample);
    return split;
  };

  if (data == model)
    return wholeBatches(1, data);
  if (!data.empty() && matches(data.drop_front(), model))
    return wholeBatches(data[0], data.drop_front());
  if (model.empty() || model[0] == 0)
    return matches(data, model) ? std::optional(wholeBatches(1, data))
                                : std::nullopt;
  if (!data.empty() && matches(data.drop_front(), model.drop_front()))
    return rows(data[0], model[0], data.drop_front());
  if (matches(1, model[0]) && lacksBatchAxis(data, model))
    return rows(1, 1, data);
  return std::nullopt;
}

StringRef getShapeHint(ArrayRef<int64_t> data, ArrayRef<int64_t> model) {
  if (lacksBatchAxis(data, model))
    return "; if axis 0 is the batch and this is one sample, save it with a "
           "leading axis of 1";
  if (model.size() != 4 || data.size() < 3)
    return "";
  ArrayRef<int64_t> image = data.take_back(3);
  if (matches({image[2], image[0], image[1]}, model.drop_front()))
    return "; the data looks channels-last (NHWC) and the model "
           "channels-first (NCHW)";
  if (matches({image[1], image[2], image[0]}, model.drop_front()))
    return "; the data looks channels-first (NCHW) and the model "
           "channels-last (NHWC)";
  return "";
}

Error describeMisfit(const TensorSpec &input, ArrayRef<int64_t> data,
                     StringRef hint) {
  return createStringError(
      formatv("input '{0}': found shape {1}, expected {2}{3}", input.name,
              formatShape(data), formatShape(input.shape), hint));
}

/// An open axis keeps in step with an input whose batch is fixed, if any.
void settleOpenBatches(MutableArrayRef<Split> splits, OpenBatch openBatch) {
  auto *fixed = find_if_not(splits, std::mem_fn(&Split::isOpen));
  bool hasFixed = fixed != splits.end();
  // A vector could be N samples or one of length N. Whole, it serves as either.
  bool areVectors = all_of(splits, [&](const Split &split) {
    return split.shape.size() == 1 && split.numSamples == splits[0].numSamples;
  });
  bool isOneBatch = hasFixed ? fixed->getNumBatches() == 1
                             : areVectors || openBatch == OpenBatch::AllSamples;
  for (Split &split : splits) {
    if (!split.isOpen())
      continue;
    if (hasFixed && split.numSamples == fixed->numSamples)
      split.shape[0] = fixed->getBatchSize();
    else
      split.shape[0] = isOneBatch ? split.numSamples : 1;
  }
}

bool areInStep(const Split &a, const Split &b) {
  if (a.needsFiller() || b.needsFiller())
    return a.numSamples == b.numSamples && a.getBatchSize() == b.getBatchSize();
  return a.getNumBatches() == b.getNumBatches();
}

} // namespace

Error checkShape(const TensorSpec &input, ArrayRef<int64_t> shape) {
  if (matches(shape, input.shape))
    return Error::success();
  return describeMisfit(input, shape,
                        lacksBatchAxis(shape, input.shape)
                            ? "; the batch axis seems to be missing"
                            : getShapeHint(shape, input.shape));
}

Expected<BatchPlan> planBatches(ArrayRef<TensorSpec> inputs,
                                ArrayRef<Shape> dataShapes,
                                OpenBatch openBatch) {
  if (inputs.empty())
    return BatchPlan{{}, 1, 1};

  std::vector<Split> splits;
  for (auto [input, data] : zip_equal(inputs, dataShapes)) {
    std::optional<Split> split = splitArray(data, input.shape);
    if (!split)
      return describeMisfit(input, data, getShapeHint(data, input.shape));
    if (split->numSamples == 0 && (splits.empty() || !split->isOpen()))
      return createStringError(formatv("input '{0}': no samples in shape {1}",
                                       input.name, formatShape(data)));
    // Beside an input with samples, this is an empty list, such as of boxes.
    if (split->numSamples == 0)
      *split = {data, 1};
    splits.push_back(*split);
  }
  settleOpenBatches(splits, openBatch);

  auto describe = [&](size_t i) {
    return formatv("'{0}' has shape {1} for batches of {2}", inputs[i].name,
                   formatShape(dataShapes[i]), formatShape(splits[i].shape))
        .str();
  };
  BatchPlan plan{inputs.vec(), splits[0].numSamples, splits[0].getBatchSize()};
  for (auto [i, split] : enumerate(splits)) {
    if (!areInStep(splits[0], split))
      return createStringError("the inputs do not fill the same batches: " +
                               describe(0) + ", but " + describe(i));
    plan.specs[i].shape = split.shape;
    if (Error error = checkLimits(split.shape))
      return createStringError("input '" + inputs[i].name +
                               "': " + toString(std::move(error)));
  }
  // Otherwise a file of a few bytes could hold billions of batches.
  if (plan.getNumBatches() > 1 && all_of(dataShapes, [](const Shape &shape) {
        return is_contained(shape, 0);
      }))
    return createStringError("every sample is empty: " + describe(0));
  return plan;
}

Expected<BatchPlan> planSeparateFile(ArrayRef<TensorSpec> inputs,
                                     ArrayRef<Shape> dataShapes) {
  std::vector<Shape> shapes = dataShapes.vec();
  for (auto [input, shape] : zip_equal(inputs, shapes))
    if (lacksBatchAxis(shape, input.shape))
      shape.insert(shape.begin(), 1);
  return planBatches(inputs, shapes, OpenBatch::AllSamples);
}

Batch BatchPlan::makeBatch(int64_t index) const {
  assert(index < getNumBatches() && "no batch is left");
  Batch batch;
  for (const TensorSpec &spec : specs)
    batch.inputs.emplace_back(spec.type, spec.shape);
  batch.firstSample = index * samplesPerBatch;
  batch.numSamples = std::min(samplesPerBatch, numSamples - batch.firstSample);
  batch.fillerRows = samplesPerBatch - batch.numSamples;
  return batch;
}

MutableArrayRef<char> dropFiller(Tensor &tensor, int64_t fillerRows) {
  MutableArrayRef<char> bytes = tensor.bytes;
  if (fillerRows == 0)
    return bytes;
  return bytes.drop_back(bytes.size() / tensor.shape[0] * fillerRows);
}

void repeatLastSample(Batch &batch) {
  if (batch.fillerRows == 0)
    return;
  for (Tensor &tensor : batch.inputs) {
    size_t rowSize = tensor.bytes.size() / tensor.shape[0];
    char *row = dropFiller(tensor, batch.fillerRows).end();
    for (int64_t i = 0; i < batch.fillerRows; ++i, row += rowSize)
      std::copy_n(row - rowSize, rowSize, row);
  }
}

} // namespace qopt
