#include "lib/data/SampleStore.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <map>

namespace fs = llvm::sys::fs;

namespace qopt {

size_t countBatches(const Selection &selection) {
  size_t count = 0;
  for (const std::vector<size_t> &group : selection)
    count += group.size();
  return count;
}

static llvm::Error blameStore(std::error_code code) {
  return llvm::createStringError(
      "cannot keep the samples in a temporary file: " + code.message());
}

llvm::Error SampleStore::add(const Batch &batch) {
  if (entries.size() == limit && numOffered % stride == 0) {
    size_t position = 0;
    llvm::erase_if(entries, [&](const Entry &) { return position++ % 2 != 0; });
    stride *= 2;
  }
  if (numOffered++ % stride != 0)
    return llvm::Error::success();
  if (!file) {
    llvm::SmallString<128> path;
    if (std::error_code code =
            fs::createTemporaryFile("qopt", "samples", descriptor, path))
      return blameStore(code);
    file = std::make_unique<llvm::raw_fd_ostream>(
        descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
    // With no name, it goes however the process ends.
    if (std::error_code code = fs::remove(path))
      return blameStore(code);
  }
  Entry &entry = entries.emplace_back(Entry{{{},
                                             batch.index,
                                             batch.name,
                                             batch.firstSample,
                                             batch.numSamples,
                                             batch.fillerRows},
                                            {},
                                            file->tell()});
  for (const Tensor &input : batch.inputs) {
    entry.specs.push_back({"", input.type, input.shape});
    llvm::StringRef bytes(input.bytes.data(), input.bytes.size());
    *file << bytes;
    hash = 31 * hash + llvm::xxh3_64bits(bytes);
  }
  std::error_code code = file->error();
  file->clear_error();
  return code ? blameStore(code) : llvm::Error::success();
}

llvm::Expected<Batch> SampleStore::get(size_t position) const {
  const Entry &entry = entries[position];
  Batch batch = entry.batch;
  uint64_t offset = entry.offset;
  for (const TensorSpec &spec : entry.specs) {
    llvm::MutableArrayRef<char> left =
        batch.inputs.emplace_back(spec.type, spec.shape).bytes;
    while (!left.empty()) {
      llvm::Expected<size_t> count = fs::readNativeFileSlice(
          fs::convertFDToNativeFile(descriptor), left, offset);
      if (!count)
        return count.takeError();
      if (*count == 0)
        return blameStore(std::make_error_code(std::errc::io_error));
      left = left.drop_front(*count);
      offset += *count;
    }
  }
  return batch;
}

void SampleStore::keepOnly(const Selection &selection) {
  std::vector<Entry> kept;
  for (const std::vector<size_t> &group : selection)
    for (size_t position : group)
      kept.push_back(std::move(entries[position]));
  entries = std::move(kept);
}

void SampleStore::eraseIf(llvm::function_ref<bool(int64_t)> isUnwanted) {
  llvm::erase_if(entries, [&](const Entry &entry) {
    return isUnwanted(entry.batch.index);
  });
}

int64_t SampleStore::countSamples() const {
  int64_t count = 0;
  for (const Entry &entry : entries)
    count += entry.batch.numSamples;
  return count;
}

size_t SampleStore::countTelling() const {
  return llvm::count_if(entries, [&](const Entry &entry) {
    return !silent.contains(entry.batch.index);
  });
}

Selection SampleStore::select(size_t maxBatches, size_t maxShapes) const {
  return selectFrom(maxBatches, maxShapes, /*withSilent=*/true);
}

Selection SampleStore::selectTelling(size_t maxBatches,
                                     size_t maxShapes) const {
  return selectFrom(maxBatches, maxShapes, countTelling() == 0);
}

Selection SampleStore::selectFrom(size_t maxBatches, size_t maxShapes,
                                  bool withSilent) const {
  std::map<std::vector<Shape>, std::vector<size_t>> byShapes;
  for (size_t position = 0; position < entries.size(); ++position) {
    if (!withSilent && silent.contains(entries[position].batch.index))
      continue;
    std::vector<Shape> shapes;
    for (const TensorSpec &spec : entries[position].specs)
      shapes.push_back(spec.shape);
    byShapes[shapes].push_back(position);
  }
  Selection groups;
  llvm::append_range(groups, llvm::make_second_range(byShapes));
  llvm::stable_sort(
      groups, [](const auto &a, const auto &b) { return a.size() > b.size(); });
  groups.resize(std::min({groups.size(), maxShapes, maxBatches}));
  size_t total = countBatches(groups);
  if (total <= maxBatches)
    return groups;
  for (std::vector<size_t> &group : groups) {
    size_t kept = std::max<size_t>(1, group.size() * maxBatches / total);
    for (size_t i = 0; i < kept; ++i)
      group[i] = group[i * group.size() / kept];
    group.resize(kept);
  }
  return groups;
}

namespace {
class StoredSamples final : public BatchSource {
public:
  StoredSamples(const SampleStore &store,
                const llvm::DenseSet<int64_t> &skipped)
      : store(store) {
    for (const std::vector<size_t> &group : store.select())
      llvm::append_range(order, group);
    llvm::erase_if(order, [&](size_t position) {
      return skipped.contains(store.getIndex(position));
    });
  }

  llvm::Expected<std::optional<Batch>> nextIfAny() override {
    if (next == order.size())
      return std::nullopt;
    return store.get(order[next++]);
  }
  std::optional<int64_t> getNumSamplesIfKnown() const override {
    return store.countSamples();
  }

private:
  const SampleStore &store;
  std::vector<size_t> order;
  size_t next = 0;
};
} // namespace

std::unique_ptr<BatchSource>
SampleStore::replay(const llvm::DenseSet<int64_t> &skipped) const {
  return std::make_unique<StoredSamples>(*this, skipped);
}

} // namespace qopt
