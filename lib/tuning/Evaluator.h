// Runs changed copies of a model on stored samples.

#ifndef QOPT_LIB_TUNING_EVALUATOR_H
#define QOPT_LIB_TUNING_EVALUATOR_H

#include "lib/data/SampleStore.h"
#include "lib/execution/Replay.h"
#include "lib/tuning/StagedModel.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

namespace qopt {

/// Changes a copy of the model. The mapping leads from the model to the copy.
using Variant =
    std::function<mlir::LogicalResult(mlir::ModuleOp, const mlir::IRMapping &)>;
using PipelineBuilder = std::function<void(mlir::OpPassManager &)>;

/// While it lives, no other code may free the context's blobs.
class Evaluator {
public:
  struct Visit {
    /// One for each variant.
    llvm::ArrayRef<StagedModel> models;
    /// Its inputs have moved to `inputs`.
    const Batch &batch;
    llvm::ArrayRef<SharedTensor> inputs;
    size_t position;
  };

  /// `poll` is called before each batch, and may stop the work.
  Evaluator(mlir::ModuleOp model, std::function<llvm::Error()> poll)
      : model(model), poll(std::move(poll)) {}

  mlir::ModuleOp getModel() const { return model; }

  /// `task` labels the progress bar.
  mlir::LogicalResult
  forEachBatch(llvm::StringRef task, llvm::ArrayRef<Variant> variants,
               const SampleStore &samples, const Selection &selection,
               llvm::function_ref<mlir::LogicalResult(const Visit &)> visit);

  /// For work on a variant as a whole.
  mlir::LogicalResult
  withCopy(const Variant &variant,
           llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> use);

  /// As many batches as allow `runs` runs of the model on each in about a
  /// minute. The choice does not depend on the machine.
  mlir::FailureOr<Selection> selectAffordable(const SampleStore &samples,
                                              double runs) const;

private:
  mlir::OwningOpRef<mlir::ModuleOp> makeCopy(const Variant &variant) const;

  mlir::ModuleOp model;
  std::function<llvm::Error()> poll;
  StageCache cache;
};

/// A handler for work on a copy, whose warnings say nothing of the model that
/// the user gets.
mlir::LogicalResult dropWarning(mlir::Diagnostic &diagnostic);

/// Adds `values` to the outputs, as floats.
void addOutputs(mlir::ModuleOp model, llvm::ArrayRef<mlir::Value> values);
/// The variant that also returns these tensors of the model.
Variant returning(std::vector<mlir::Value> values);
mlir::LogicalResult runPasses(mlir::ModuleOp model,
                              const PipelineBuilder &build);
/// For a batch of the commonest shapes.
mlir::OwningOpRef<mlir::ModuleOp> specializeFor(mlir::ModuleOp model,
                                                const SampleStore &samples);

inline llvm::ArrayRef<float> getFloats(const Tensor &tensor) {
  return {reinterpret_cast<const float *>(tensor.bytes.data()),
          tensor.getNumElements()};
}

} // namespace qopt

#endif // QOPT_LIB_TUNING_EVALUATOR_H
