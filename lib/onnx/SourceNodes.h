// Exports an operator that import took apart as that operator again.
//
// Import records each such node as a model of its own. Export imports that
// model again, which gives a pattern of ops, and writes the node wherever the
// function has that pattern. So no pass has to know of the records, and one
// that changes the ops only ends their match.
//
// Passes transpose, split and sum the weights of a product. So its pattern is
// built with the very weights, which the record names by a hash.

#ifndef QOPT_LIB_ONNX_SOURCENODES_H
#define QOPT_LIB_ONNX_SOURCENODES_H

#include "lib/onnx/GraphBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace qopt::onnxio {

/// On a function: an array of such models.
constexpr llvm::StringLiteral kSourceNodesAttr = "onnx.source_nodes";

/// The record of `node`, which became the `added` ops. Null if it can have
/// none.
mlir::Attribute
recordNode(const Node &node, int64_t opset, llvm::ArrayRef<mlir::Value> inputs,
           llvm::ArrayRef<mlir::Value> outputs,
           const llvm::StringSet<> &usedTensors,
           const llvm::SmallPtrSetImpl<mlir::Operation *> &added);

class SourceNodes {
public:
  SourceNodes(mlir::func::FuncOp function, const ModelTraits &traits);

  /// Adds a recorded node whose first output is the result of `op`, if one
  /// matches. Returns the real view of that result. From then on, the values
  /// that match its other outputs are read from the node too.
  std::optional<GraphBuilder::Name> restore(GraphBuilder &g,
                                            mlir::Operation *op) const;

  struct Pattern {
    /// One node, whose constant inputs are a part of the pattern.
    Graph graph;
    mlir::OwningOpRef<mlir::ModuleOp> ops;
  };

private:
  std::vector<Pattern> patterns;
};

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_SOURCENODES_H
