#include "lib/finetune/Checkpoint.h"

#include "dialects/qnn/Elements.h"
#include "lib/calibration/Table.h"
#include "lib/data/ArrayFile.h"
#include "lib/data/Npz.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt {

Tensor getVariableValue(qnn::VariableOp op) {
  Tensor tensor(ElementType::Float32, op.getType().getShape());
  qnn::ElementsView<float> values(op.getValue());
  auto *floats = reinterpret_cast<float *>(tensor.bytes.data());
  for (int64_t i : llvm::seq(op.getType().getNumElements()))
    floats[i] = values[i];
  return tensor;
}

VariableValues getVariableValues(Operation *root) {
  VariableValues values;
  root->walk([&](qnn::VariableOp op) {
    values.emplace(op.getKey(), getVariableValue(op));
  });
  return values;
}

void setVariableValues(Operation *root, const VariableValues &values) {
  root->walk([&](qnn::VariableOp op) {
    if (auto found = values.find(op.getKey().str()); found != values.end())
      op.setValueAttr(qnn::makeElements(op.getType(), found->second.bytes));
  });
}

static constexpr int64_t kCheckpointVersion = 2;
/// No variable has these names, as each of theirs holds a slash.
static constexpr StringLiteral kProgressKey = "progress", kBlocksKey = "blocks";

namespace {
/// The same in every version, so that any reader finds the version's number.
struct StoredProgress {
  int64_t version;
  uint64_t fingerprint;
  int64_t numDone, numImproved;
};
} // namespace

/// Stored files hold this hash, so what goes into it must not change.
static uint64_t hashRun(const TrainingRun &run) {
  return llvm::xxh3_64bits(
      llvm::formatv("{0}\n{1}\n{2}\n{3}\n{4} {5} {6}", run.sourceHash,
                    llvm::join(run.outputs, "\n"), run.config, run.flags,
                    run.forOnnx, run.samplesHash, run.heldOutHash)
          .str());
}

static uint64_t hashVersion1Run(const TrainingRun &run, StringRef graphHash) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << "# Gives the same model again from the same samples" << run.flags
     << ".\n"
     << run.config
     << llvm::formatv("0.1.0 {0} {1} {2} {3} {4:E17}", graphHash, run.forOnnx,
                      run.samplesHash, run.heldOutHash,
                      run.floatScore.value_or(NAN));
  llvm::interleaveComma(run.labels, os);
  return llvm::xxh3_64bits(text);
}

/// What a file calls the variables, if it is of this run.
static std::optional<Renaming> findVariableNames(const StoredProgress &progress,
                                                 const TrainingRun &run) {
  if (progress.version == 1) {
    for (const Version1Graph &graph : run.version1Graphs)
      if (hashVersion1Run(run, graph.hash) == progress.fingerprint)
        return graph.names;
  } else if (hashRun(run) == progress.fingerprint) {
    return Renaming();
  }
  return std::nullopt;
}

template <typename Integers>
static Tensor toTensor(const Integers &integers) {
  Tensor tensor(ElementType::Int64, int64_t{sizeof(integers) / 8});
  std::memcpy(tensor.bytes.data(), &integers, sizeof(integers));
  return tensor;
}

llvm::Error Checkpoint::write(StringRef path, const TrainingRun &run) const {
  std::vector<std::string> names = {kProgressKey.str(), kBlocksKey.str()};
  std::vector<Tensor> tensors = {
      toTensor(StoredProgress{kCheckpointVersion, hashRun(run), numDone,
                              numImproved}),
      toTensor(numBlocks)};
  for (const auto &[key, value] : values) {
    names.push_back(getTableKey(key));
    tensors.push_back(value);
  }
  return writeNpz(path, names, tensors);
}

static llvm::Expected<ArrayReader> openArray(StringRef path, StringRef key,
                                             const Tensor &like) {
  auto readers =
      openArrays(path, TensorSpec{getTableKey(key), like.type, like.shape});
  if (!readers)
    return readers.takeError();
  if (!llvm::equal(readers->front().getHeader().shape, like.shape))
    return llvm::createStringError("an array has the wrong shape");
  return std::move(readers->front());
}

template <typename Integers>
static llvm::Error readIntegers(StringRef path, StringRef key,
                                Integers &integers) {
  Tensor tensor = toTensor(integers);
  llvm::Expected<ArrayReader> reader = openArray(path, key, tensor);
  if (llvm::Error error =
          reader ? reader->read(tensor.type, tensor.bytes) : reader.takeError())
    return error;
  std::memcpy(&integers, tensor.bytes.data(), sizeof(integers));
  return llvm::Error::success();
}

std::optional<int64_t> Checkpoint::readVersion(StringRef path) {
  StoredProgress progress{};
  if (errorToBool(readIntegers(path, kProgressKey, progress)))
    return std::nullopt;
  return progress.version;
}

llvm::Expected<Checkpoint> Checkpoint::read(StringRef path,
                                            const TrainingRun &run,
                                            const VariableValues &variables) {
  StoredProgress progress{};
  if (llvm::Error error = readIntegers(path, kProgressKey, progress))
    return error;
  if (progress.version > kCheckpointVersion)
    return llvm::createStringError(
        "it has format version " + Twine(progress.version) +
        ", but this qopt reads up to " + Twine(kCheckpointVersion) +
        "; use a newer qopt");
  std::optional<Renaming> names = findVariableNames(progress, run);
  if (!names)
    return llvm::createStringError(
        "it is of another model, other samples or other options");

  Checkpoint checkpoint{{}, progress.numDone, progress.numImproved};
  if (progress.version != 1)
    if (llvm::Error error =
            readIntegers(path, kBlocksKey, checkpoint.numBlocks))
      return error;
  if (checkpoint.numDone < 0 ||
      (progress.version != 1 && checkpoint.numDone > checkpoint.numBlocks))
    return llvm::createStringError("its count of blocks is invalid");
  for (const auto &[key, like] : variables) {
    std::optional<ArrayReader> reader =
        expectedToOptional(openArray(path, names->apply(key), like));
    if (!reader)
      continue;
    Tensor &value = checkpoint.values.emplace(key, like).first->second;
    if (llvm::Error error = reader->read(value.type, value.bytes))
      return error;
  }
  return checkpoint;
}

} // namespace qopt
