// Lets the record of a node name its weights by their hash, so that a saved
// model holds them only once.

#ifndef QOPT_LIB_ONNX_RECORDEDWEIGHTS_H
#define QOPT_LIB_ONNX_RECORDEDWEIGHTS_H

#include "lib/onnx/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt::onnxio {

/// Whether these are floats or 8-bit integers, on two axes or more.
bool areWeights(mlir::ElementsAttr elements);

/// The name of the input that stands for `weights` in a record.
std::string nameWeights(mlir::ElementsAttr weights);

class WeightsFinder {
public:
  explicit WeightsFinder(mlir::func::FuncOp function) : function(function) {}

  /// Makes each input of `record` that stands for weights a constant. Fails if
  /// the function no longer has them.
  mlir::LogicalResult fillIn(Graph &record);

private:
  struct Place {
    /// Several are matrices of one width, stacked.
    llvm::SmallVector<mlir::ElementsAttr, 1> parts;
    bool isTransposed = false;
  };

  void findPlaces();
  mlir::ElementsAttr find(const Port &input);

  mlir::func::FuncOp function;
  /// Empty until a record needs them.
  llvm::StringMap<Place> places;
};

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_RECORDEDWEIGHTS_H
