// A model that is compiled in stages of about one layer. Models that differ in
// a few layers share the code of the other stages, and their results.

#ifndef QOPT_LIB_TUNING_STAGEDMODEL_H
#define QOPT_LIB_TUNING_STAGEDMODEL_H

#include "lib/execution/Executable.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace qopt {

using SharedTensor = std::shared_ptr<const Tensor>;

/// Compiled stages, by what they compute.
class StageCache {
public:
  /// `ops` are in order, and the last gives the result. Null after an error.
  std::shared_ptr<Executable>
  getOrCompile(llvm::ArrayRef<mlir::Operation *> ops,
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

  std::map<Key, std::shared_ptr<Executable>> stages;
  llvm::DenseMap<mlir::Attribute, uint64_t> contentHashes;
  llvm::StringSet<> usedBlobs;
  size_t weightBytes = 0;
};

class StagedModel {
public:
  /// All that one run computed.
  struct Trace {
    std::vector<SharedTensor> outputs;
    std::map<std::pair<const Executable *, std::vector<SharedTensor>>,
             std::vector<SharedTensor>>
        results;
  };
  /// Another value for one of the outputs, which later stages then read.
  struct Override {
    size_t output;
    SharedTensor value;
  };

  /// `model` has static shapes, and is ready to be lowered.
  static mlir::FailureOr<StagedModel> build(mlir::ModuleOp model,
                                            StageCache &cache);

  /// Skips each stage that `base` has run on the same tensors.
  mlir::FailureOr<Trace>
  run(llvm::ArrayRef<SharedTensor> inputs, const Trace *base = nullptr,
      const std::optional<Override> &replaced = std::nullopt) const;

private:
  /// The model's inputs take the first slots, and each stage's results the
  /// next.
  struct Stage {
    std::shared_ptr<Executable> code;
    std::vector<size_t> inputSlots;
  };

  mlir::MLIRContext *context = nullptr;
  std::vector<Stage> stages;
  std::vector<size_t> outputSlots;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_STAGEDMODEL_H
