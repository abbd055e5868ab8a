// A model that is compiled in stages of about one layer. Models that differ in
// a few layers share the code of the other stages, and their results.

#ifndef QOPT_LIB_TUNING_STAGEDMODEL_H
#define QOPT_LIB_TUNING_STAGEDMODEL_H

#include "lib/execution/Executable.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace qopt {

using SharedTensor = std::shared_ptr<const Tensor>;

/// Compiled when it first runs. If its shapes are open, it is compiled again
/// only for those that no earlier code can take.
class StageCode {
public:
  explicit StageCode(mlir::OwningOpRef<mlir::ModuleOp> module)
      : module(std::move(module)) {}

  mlir::FailureOr<std::vector<SharedTensor>>
  run(llvm::ArrayRef<SharedTensor> inputs);

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<std::unique_ptr<Executable>> forms;
};

/// Stages, by what they compute.
class StageCache {
public:
  /// `ops` are in order, and the last gives the result.
  std::shared_ptr<StageCode> getOrOutline(llvm::ArrayRef<mlir::Operation *> ops,
                                          llvm::ArrayRef<mlir::Value> inputs);

  /// Frees the blobs that are made while it lives, but for those of cached
  /// stages.
  class BlobScope {
  public:
    BlobScope(const StageCache &cache, mlir::MLIRContext *context);
    BlobScope(const BlobScope &) = delete;
    BlobScope &operator=(const BlobScope &) = delete;
    ~BlobScope();

  private:
    const StageCache &cache;
    mlir::MLIRContext *context;
    llvm::StringSet<> older;
  };

private:
  using Key = std::vector<uint64_t>;
  Key describe(llvm::ArrayRef<mlir::Operation *> ops,
               llvm::ArrayRef<mlir::Value> inputs);

  std::map<Key, std::shared_ptr<StageCode>> stages;
  llvm::DenseMap<mlir::Attribute, uint64_t> contentHashes;
  llvm::StringSet<> usedBlobs;
  size_t weightBytes = 0;
};

class StagedModel {
public:
  /// All that one run computed.
  struct Trace {
    std::vector<SharedTensor> outputs;
    std::map<std::pair<const StageCode *, std::vector<SharedTensor>>,
             std::vector<SharedTensor>>
        results;
  };
  /// Another value for one of the outputs, which later stages then read.
  struct Override {
    size_t output;
    SharedTensor value;
  };

  /// `model` is ready to be lowered.
  static StagedModel build(mlir::ModuleOp model, StageCache &cache);

  /// Skips each stage that `base` has run on the same tensors.
  mlir::FailureOr<Trace>
  run(llvm::ArrayRef<SharedTensor> inputs, const Trace *base = nullptr,
      const std::optional<Override> &replaced = std::nullopt) const;

private:
  /// The model's inputs take the first slots, and each stage's results the
  /// next.
  struct Stage {
    std::shared_ptr<StageCode> code;
    std::vector<size_t> inputSlots;
  };

  std::vector<Stage> stages;
  std::vector<size_t> outputSlots;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_STAGEDMODEL_H
