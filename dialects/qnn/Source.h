// Records which source model a function was made from. Calibration tables and
// checkpoints are keyed on that, so they outlive changes to the passes.

#ifndef QOPT_DIALECTS_QNN_SOURCE_H
#define QOPT_DIALECTS_QNN_SOURCE_H

#include "mlir/IR/BuiltinOps.h"

namespace qopt::qnn {

/// On a function: a dictionary with the fields of `Source`, and a `seal`. The
/// seal is the function's own hash, so any edit makes the record void.
constexpr llvm::StringLiteral kSourceAttr = "qopt.source";

struct Source {
  /// Of the model's graph and weights, as its file gives them.
  std::string hash;
  /// For each name that qopt made up, a hash of how its tensor is computed from
  /// tensors that the source names. The name alone says little, as its number
  /// depends on what else the graph holds.
  mlir::NamedAttrList derivations = {};
};

/// A function with no valid record is its own source.
Source getSource(mlir::Operation *function);
/// The record stays valid through all changes until `sealSources`.
void setSource(mlir::Operation *function, const Source &source);

/// These two enclose changes that keep the values of all named tensors.
void unsealSources(mlir::ModuleOp module);
void sealSources(mlir::ModuleOp module);

/// Covers ops, names, weights and callees, but not the shapes of activations.
std::string hashFunction(mlir::Operation *function);

/// Adds to an unsealed record, if there is one, that the names of `values` are
/// made up.
void recordDerivations(mlir::Operation *function,
                       llvm::ArrayRef<mlir::Value> values);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_SOURCE_H
