// The calibration tables and the checkpoint that quantizing starts from.

#ifndef QOPT_LIB_DRIVER_STOREDFILES_H
#define QOPT_LIB_DRIVER_STOREDFILES_H

#include "lib/calibration/Table.h"
#include "lib/calibration/Version1.h"
#include "lib/driver/Settings.h"

namespace qopt {

class StoredFiles {
public:
  /// `model` is not yet prepared.
  mlir::LogicalResult read(llvm::ArrayRef<std::string> tablePaths,
                           mlir::ModuleOp model, const Settings &settings);

  bool hasTable() const { return !tables.empty(); }

  /// Leaves `merged` empty if there are no tables.
  mlir::LogicalResult mergeTables(mlir::ModuleOp prepared,
                                  std::optional<CalibrationTable> &merged);

  /// Empty unless the checkpoint needs them.
  std::vector<Version1Graph> version1Graphs;

private:
  mlir::LogicalResult adapt(size_t index, mlir::ModuleOp prepared);

  llvm::ArrayRef<std::string> paths;
  std::vector<CalibrationTable> tables;
};

} // namespace qopt

#endif // QOPT_LIB_DRIVER_STOREDFILES_H
