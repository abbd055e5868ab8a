#include "lib/data/MemorySamples.h"

#include "lib/data/ArrayFile.h"
#include "lib/data/Batching.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace llvm;

namespace qopt {

Error readArray(const TensorSpec &input, const ArrayView &array, size_t first,
                MutableArrayRef<char> target) {
  if (Error error = checkType(array.format, input.type))
    return blameInput(input, std::move(error));
  size_t width = array.format.byteWidth;
  ArrayRef<char> source(array.data + first * width,
                        target.size() / getByteWidth(input.type) * width);
  if (Error error = convertNumbers(
          array.format, source, NumberFormat::get(input.type), target.data()))
    return blameInput(input, std::move(error));
  return Error::success();
}

namespace {
class MemorySource final : public BatchSource {
public:
  MemorySource(ItemReader readItem, ItemKind kind, ArrayRef<TensorSpec> inputs)
      : readItem(std::move(readItem)), kind(kind), inputs(inputs) {}

  Expected<std::optional<Batch>> nextIfAny() override {
    if (!plan || nextInItem == plan->getNumBatches()) {
      if (Error error = readItem().moveInto(item))
        return error;
      if (!item && numItems == 0)
        return createStringError("there are no samples");
      if (!item)
        return std::nullopt;
      ++numItems;
      if (Error error = planItem())
        return blameItem(std::move(error));
    }

    Batch batch = plan->makeBatch(nextInItem);
    for (auto [input, array, tensor] : zip_equal(inputs, *item, batch.inputs))
      if (Error error =
              readArray(input, array, nextInItem * tensor.getNumElements(),
                        dropFiller(tensor, batch.fillerRows)))
        return blameItem(std::move(error));
    repeatLastSample(batch);
    ++nextInItem;
    batch.index = numBatches++;
    batch.name = std::to_string(batch.index);
    batch.firstSample = numSamples;
    numSamples += batch.numSamples;
    return batch;
  }

  std::optional<int64_t> getNumSamplesIfKnown() const override {
    return kind == ItemKind::Stacked && plan ? std::optional(plan->numSamples)
                                             : std::nullopt;
  }

private:
  Error planItem() {
    nextInItem = 0;
    auto shapes = map_to_vector(
        *item, [](const ArrayView &array) { return array.shape; });
    return (kind == ItemKind::Stacked
                ? planBatches(inputs, shapes, OpenBatch::OneSample)
                : planSeparateFile(inputs, shapes))
        .moveInto(plan);
  }

  Error blameItem(Error cause) const {
    if (kind == ItemKind::Stacked)
      return cause;
    return createStringError("item " + Twine(numItems - 1) +
                             " of the samples: " + toString(std::move(cause)));
  }

  ItemReader readItem;
  ItemKind kind;
  std::vector<TensorSpec> inputs;
  std::optional<std::vector<ArrayView>> item;
  std::optional<BatchPlan> plan;
  int64_t nextInItem = 0, numItems = 0, numBatches = 0, numSamples = 0;
};
} // namespace

std::unique_ptr<BatchSource> openMemorySamples(ItemReader readItem,
                                               ItemKind kind,
                                               ArrayRef<TensorSpec> inputs) {
  return std::make_unique<MemorySource>(std::move(readItem), kind, inputs);
}

} // namespace qopt
