#include "lib/data/PlannedStream.h"

#include "lib/data/Folder.h"

#include <map>

using namespace llvm;

namespace qopt {

/// Groups by shape, in the order in which the shapes first appear.
static std::vector<size_t> groupByShape(ArrayRef<Part> parts) {
  std::map<std::vector<Shape>, size_t> firstUses;
  std::vector<size_t> groups, order;
  for (auto [index, part] : enumerate(parts)) {
    std::vector<Shape> shapes;
    for (const TensorSpec &spec : part.plan.specs)
      shapes.push_back(spec.shape);
    groups.push_back(firstUses.try_emplace(shapes, index).first->second);
    order.push_back(index);
  }
  stable_sort(order, [&](size_t a, size_t b) { return groups[a] < groups[b]; });
  return order;
}

PlannedStream::PlannedStream(std::vector<Part> allParts)
    : parts(std::move(allParts)), starts(1), order(groupByShape(parts)) {
  for (const Part &part : parts)
    starts.push_back({starts.back().sample + part.plan.numSamples,
                      starts.back().batch + part.plan.getNumBatches()});
}

Expected<Batch> PlannedStream::next() {
  assert(numPartsRead < parts.size() && "no batch is left");
  size_t index = order[numPartsRead];
  const auto &[name, plan] = parts[index];

  Batch batch = plan.makeBatch(nextInPart);
  batch.firstSample += starts[index].sample;
  batch.index = starts[index].batch + nextInPart;
  batch.name = name.empty() ? std::to_string(batch.index) : name;
  if (!name.empty() && plan.getNumBatches() > 1)
    batch.name += kBatchSeparator + std::to_string(nextInPart);
  if (++nextInPart == plan.getNumBatches()) {
    nextInPart = 0;
    ++numPartsRead;
  }

  if (Error error = read(index, batch))
    return error;
  repeatLastSample(batch);
  return batch;
}

Expected<std::optional<Batch>> PlannedStream::nextIfAny() {
  if (numPartsRead == parts.size())
    return std::nullopt;
  return next();
}

} // namespace qopt
