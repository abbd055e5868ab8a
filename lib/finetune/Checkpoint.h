// The values of a simulation's variables, in memory and in a file.

#ifndef QOPT_LIB_FINETUNE_CHECKPOINT_H
#define QOPT_LIB_FINETUNE_CHECKPOINT_H

#include "dialects/qnn/QnnOps.h"
#include "lib/calibration/Version1.h"
#include "lib/data/Tensor.h"

#include <map>

namespace qopt {

/// By key.
using VariableValues = std::map<std::string, Tensor, std::less<>>;

Tensor getVariableValue(qnn::VariableOp op);
VariableValues getVariableValues(mlir::Operation *root);
/// Variables that `values` lacks stay as they are.
void setVariableValues(mlir::Operation *root, const VariableValues &values);

/// What the user chose for a run. A checkpoint serves only an equal one.
struct TrainingRun {
  /// As in `qnn::Source`.
  std::string sourceHash;
  std::vector<std::string> outputs;
  /// The configuration as TOML, and the flags that it does not hold.
  std::string config, flags;
  bool forOnnx;
  uint64_t samplesHash, heldOutHash;

  /// Only version 1 depended on the rest.
  llvm::ArrayRef<Version1Graph> version1Graphs;
  std::optional<double> floatScore;
  std::vector<int64_t> labels;
};

/// docs/finetuning.md describes the file.
struct Checkpoint {
  /// Nothing if the file is no checkpoint.
  static std::optional<int64_t> readVersion(llvm::StringRef path);

  /// Reads those of `variables` that the file has, with the same shapes. Fails
  /// for a file of another run.
  static llvm::Expected<Checkpoint> read(llvm::StringRef path,
                                         const TrainingRun &run,
                                         const VariableValues &variables);
  llvm::Error write(llvm::StringRef path, const TrainingRun &run) const;

  VariableValues values;
  int64_t numDone = 0, numImproved = 0;
  /// 0 if the file does not say.
  int64_t numBlocks = 0;
};

} // namespace qopt

#endif // QOPT_LIB_FINETUNE_CHECKPOINT_H
