// Builds the ops for the nodes of a graph. The graphs within it, and function
// bodies, go into the same block.

#ifndef QOPT_LIB_ONNX_GRAPHIMPORTER_H
#define QOPT_LIB_ONNX_GRAPHIMPORTER_H

#include "dialects/qnn/Blocks.h"
#include "lib/onnx/Graph.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace qopt::onnxio {

/// The weights in blocks that have been read so far.
struct KnownBlocks {
  std::vector<mlir::ElementsAttr> tables;
  /// What each float matrix holds, and whether it is their transpose.
  llvm::MapVector<mlir::Value, std::pair<qnn::BlockWeights, bool>> dequantized;
};

class GraphImporter {
public:
  /// `builder` is at the end of a block.
  GraphImporter(Graph &graph, mlir::OpBuilder &builder,
                GraphImporter *outer = nullptr);

  void define(llvm::StringRef name, mlir::Value value) { values[name] = value; }
  /// Null for an empty or unknown name.
  mlir::Value lookUp(llvm::StringRef name);
  llvm::Error importNodes();
  /// Imports a graph within this one, and gives its outputs.
  llvm::Expected<llvm::SmallVector<mlir::Value>>
  importBody(Graph &body, llvm::ArrayRef<mlir::Value> inputs);

  /// That of the file, before any conversion.
  int64_t getOpset() const { return outer ? outer->getOpset() : graph.opset; }
  /// For a control op.
  uint64_t takeId() { return outer ? outer->takeId() : nextId++; }

  KnownBlocks &getBlocks() { return outer ? outer->getBlocks() : blocks; }

  /// The records of the nodes that export can restore.
  llvm::SetVector<mlir::Attribute> &getRecords() {
    return outer ? outer->getRecords() : records;
  }

  mlir::OpBuilder &builder;

private:
  llvm::Error importNode(const Node &node);

  Graph &graph;
  GraphImporter *outer;
  llvm::StringMap<mlir::Value> values;
  llvm::StringSet<> usedTensors;
  uint64_t nextId = 0;
  KnownBlocks blocks;
  llvm::SetVector<mlir::Attribute> records;
};

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_GRAPHIMPORTER_H
