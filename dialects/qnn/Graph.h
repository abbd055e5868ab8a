// Questions about the structure of a qnn graph.

#ifndef QOPT_DIALECTS_QNN_GRAPH_H
#define QOPT_DIALECTS_QNN_GRAPH_H

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace qopt::qnn {

/// Visits the functions that hold qnn ops, which must have no control flow.
mlir::LogicalResult
forEachGraph(mlir::ModuleOp module,
             llvm::function_ref<mlir::LogicalResult(mlir::func::FuncOp)> visit);

inline bool isFloatTensor(mlir::Value value) {
  auto type = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
  return type && type.getElementType().isF32();
}

/// Whether it is a tensor of floats of any width.
inline bool isReal(mlir::Value value) {
  auto type = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
  return type && llvm::isa<mlir::FloatType>(type.getElementType());
}

/// The only op that reads the elements of `value`, or null.
mlir::Operation *getOnlyReader(mlir::Value value);

/// The first named tensor that `op` alone leads to, or null.
mlir::Value findLayerOutput(mlir::Operation *op);

/// The results that a recipe key of `layer` belongs on.
llvm::SmallVector<mlir::Value> findLayerParts(mlir::Operation *layer);

/// The tensor that `value` pads, or `value`.
mlir::Value skipPad(mlir::Value value);

/// The tensor that `value` is selected from, through ops that keep a scale. It
/// stops at an op that `mayPass`, if given, refuses.
mlir::Value
skipSelections(mlir::Value value,
               llvm::function_ref<bool(mlir::Operation *)> mayPass = nullptr);

/// A tensor's calibrated range, or else that of the tensor which it converts or
/// moves.
std::optional<RealRange> findSeenRange(mlir::Value value);

/// If an integer layer only adds the low bytes of a 16-bit input, the op that
/// gives the high bytes. Otherwise null.
QuantizeOp findHighBytes(ContractionOpInterface layer);

/// Whether a layer has one constant filter per output channel.
bool hasFilters(ContractionOpInterface layer);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_GRAPH_H
