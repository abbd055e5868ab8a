// The calibration table: what was seen of each named tensor of one graph.

#ifndef QOPT_LIB_CALIBRATION_TABLE_H
#define QOPT_LIB_CALIBRATION_TABLE_H

#include "dialects/qnn/Annotations.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <map>

namespace qopt {

struct CalibrationTable {
  static llvm::Expected<CalibrationTable> read(llvm::StringRef path);
  void write(llvm::raw_ostream &os) const;

  /// Sets `qnn.range` on the named tensors. Fails for any other graph.
  llvm::Error applyTo(mlir::ModuleOp module) const;

  std::string graphHash;
  int64_t numSamples = 0;
  /// Keyed by `getTableKey`.
  std::map<std::string, qnn::RealRange> ranges;
  /// For the inputs of dense layers.
  std::map<std::string, qnn::ChannelLevels> channels;
};

/// Covers ops, names and weights, but not shapes, so that one table serves a
/// model at any batch size.
std::string hashGraph(mlir::func::FuncOp function);

/// A tensor's name as JSON can hold it.
std::string getTableKey(llvm::StringRef name);

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_TABLE_H
