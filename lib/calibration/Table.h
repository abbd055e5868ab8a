// The calibration table: what was seen of each named tensor of one model.

#ifndef QOPT_LIB_CALIBRATION_TABLE_H
#define QOPT_LIB_CALIBRATION_TABLE_H

#include "dialects/qnn/Annotations.h"
#include "lib/calibration/Distribution.h"
#include "lib/calibration/Renaming.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <map>
#include <set>

namespace qopt {

struct CalibrationTable {
  /// What a user's observer chose.
  struct Observed {
    std::string observer;
    qnn::RealRange range;
  };

  static llvm::Expected<CalibrationTable> read(llvm::StringRef path);
  void write(llvm::raw_ostream &os) const;

  /// Says that the entries describe the tensors of `function`.
  void setSource(mlir::func::FuncOp function);

  /// The entries for the tensors of a prepared function, under its names. Fails
  /// if the table is for another source model. One of version 1 is upgraded,
  /// which needs the very graph that it was made from.
  llvm::Expected<CalibrationTable> adaptTo(mlir::func::FuncOp function) const;

  /// Adds the table of another shard of the samples. Both are adapted to the
  /// same function.
  void merge(const CalibrationTable &other);

  /// Annotates the named tensors, as their recipes need. Fails for any other
  /// source model, and if a tensor has no entry.
  llvm::Error applyTo(mlir::ModuleOp module) const;

  static constexpr int64_t kVersion = 2;
  int64_t version = kVersion;
  /// As in `qnn::Source`. In version 1 the hash is of the prepared graph.
  std::string hash;
  std::map<std::string, std::string> derivations;
  int64_t numSamples = 0;
  /// Keyed by `getTableKey`.
  std::map<std::string, qnn::RealRange> ranges;
  /// Keyed by `getChannelsKey`.
  std::map<std::string, qnn::ChannelLevels> channels;
  /// For tensors whose range is finite.
  std::map<std::string, Distribution> distributions;
  std::map<std::string, Observed> observed;
  /// The layers in float of an 8-bit model that met the default goal, if any
  /// did.
  std::optional<std::set<std::string>> floatLayers;
  /// Those of them that kept their weights in 8 bits.
  std::set<std::string> int8WeightLayers;
  /// The `input_form` of that model's other raised layers.
  std::map<std::string, std::string> inputForms;
  /// Whether that model had the key `trust_channels`.
  bool trustsChannels = false;

private:
  std::optional<Renaming> findNames(mlir::func::FuncOp function) const;
  llvm::Error refuseModel() const;
  llvm::Error applyTo(mlir::Value value) const;
};

/// A tensor's name as JSON can hold it.
std::string getTableKey(llvm::StringRef name);

/// The key of a tensor's channel levels, or nothing. They are along the last
/// axis, so an unnamed transpose has a key of its own.
std::optional<std::string> getChannelsKey(mlir::Value value);

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_TABLE_H
