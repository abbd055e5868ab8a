// Raises as few layers as an accuracy goal needs.

#ifndef QOPT_LIB_TUNING_MEETGOAL_H
#define QOPT_LIB_TUNING_MEETGOAL_H

#include "lib/calibration/Table.h"
#include "lib/tuning/Search.h"
#include "lib/tuning/Sensitivity.h"

namespace qopt {

constexpr double kDefaultSqnrDb = 20;

/// Whether it is integer-only, or has fewer than 8 bits anywhere.
bool isCoarse(mlir::ModuleOp model);
/// The SQNR that `model` should reach if the user states no goal.
double getDefaultSqnrDb(mlir::ModuleOp model);

/// A finished copy of the model, as it was judged.
struct Trial {
  /// Makes it the body of `target`, and emits the warnings that it held back.
  mlir::LogicalResult moveInto(mlir::ModuleOp target);

  mlir::OwningOpRef<mlir::ModuleOp> model;
  Figures figures = {};
  std::vector<std::pair<mlir::Location, std::string>> warnings = {};
};

/// A layer that qopt has raised above int8 for accuracy.
struct RaisedLayer {
  std::string name, reason;
  /// Its shares of the model's multiply-adds, and of the noise estimated with
  /// no layer raised. 0 if unknown.
  double workShare, noiseShare;
  Precision precision;
  bool hasInt8Weights = false;
};

struct SearchSummary {
  Goal goal;
  SearchResult result;
  int64_t numCompilations;
  /// The layers and their shares of the noise, if those were estimated.
  std::vector<std::pair<std::string, double>> noisiest = {};
};

struct GoalContext {
  Goal goal;
  /// From the balanced model to the finished one.
  const PipelineBuilder &round;
  llvm::function_ref<mlir::FailureOr<Figures>(mlir::ModuleOp)> measure;
  SensitivityJob sensitivity;
  /// The path of the journal, or empty for none.
  std::string journal;
  /// Covers all else that a trial's figures depend on.
  std::string fingerprint;
  int maxTrials;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  /// Whether fine-tuning follows, which changes where the noise is.
  bool willTrain;
  /// Whether another runtime will run the model.
  bool forOnnx;
};

struct GoalOutcome {
  SearchSummary summary;
  std::vector<RaisedLayer> raised;
  /// The trial of the chosen layers, if it was the last one.
  std::optional<Trial> trial;
};

/// Sets `input_form` or `fallback`, and perhaps `int8_weights`, on the chosen
/// layers of the balanced `model`. Frees the blobs that neither it nor the
/// trial uses.
mlir::FailureOr<GoalOutcome> meetGoal(mlir::ModuleOp model,
                                      const GoalContext &context);

/// The same with no samples, by the layers that a table lists. If no goal was
/// checked for it with these bits, by the noise that its levels predict.
mlir::FailureOr<std::vector<RaisedLayer>>
raiseUnchecked(mlir::ModuleOp model, const CalibrationTable &table,
               bool forOnnx);

} // namespace qopt

#endif // QOPT_LIB_TUNING_MEETGOAL_H
