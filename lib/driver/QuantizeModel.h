// The whole job of quantizing, apart from the files that it writes.

#ifndef QOPT_LIB_DRIVER_QUANTIZEMODEL_H
#define QOPT_LIB_DRIVER_QUANTIZEMODEL_H

#include "lib/calibration/Table.h"
#include "lib/driver/CommandFiles.h"
#include "lib/driver/Settings.h"
#include "lib/report/Report.h"

namespace qopt {

constexpr llvm::StringLiteral kSavedConfigMark =
    "# Gives the same model again from the same samples";

/// All of it may be absent.
struct QuantizationData {
  BatchSource *calibration = nullptr;
  /// To judge on, in the place of held-out calibration samples.
  BatchSource *validation = nullptr;
  /// Labels are those of `validation` if there is one.
  Scorer scorer = {};
  /// Called now and then. An error stops the work.
  std::function<llvm::Error()> poll = nullptr;
};

enum class SavedForm : uint8_t {
  Mlir,
  /// The model is left as qopt-to-qdq leaves it.
  Onnx,
  /// It is left in MLIR's form, and measured in both.
  Either,
};

struct Quantization {
  bool missesGoal() const {
    return report.tuning && !report.tuning->result.isMet;
  }
  /// Writes the table, the report and the configuration, where `settings` name
  /// files, and commits `files`. Then it removes the journal of a search that
  /// is complete, and fails if the goal is missed.
  mlir::LogicalResult finish(CommandFiles &files,
                             const Settings &settings) const;

  Report report;
  std::optional<CalibrationTable> newTable = std::nullopt;
  /// As TOML.
  std::string config = "";
};

/// Adds the inputs and the outputs that `settings` name to `files`.
mlir::LogicalResult addSideFiles(CommandFiles &files, const Settings &settings,
                                 bool hasSamples);

/// Quantizes `model` in place, from samples or else from the table of
/// `settings`. A model that is already quantized keeps its scales, and needs
/// neither. The figures are those of `form`. Frees the float weights, so no
/// other IR may share the context.
mlir::FailureOr<Quantization> quantizeModel(mlir::ModuleOp model,
                                            const QuantizationData &data,
                                            const Settings &settings,
                                            SavedForm form);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_QUANTIZEMODEL_H
