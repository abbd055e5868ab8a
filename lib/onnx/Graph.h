// An ONNX graph as plain data, which keeps protobuf out of most of the
// importer.

#ifndef QOPT_LIB_ONNX_GRAPH_H
#define QOPT_LIB_ONNX_GRAPH_H

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <optional>
#include <string>
#include <vector>

namespace qopt::importer {

/// An input or output of the graph, as declared.
struct Port {
  std::string name;
  /// Null if an output declares none.
  mlir::Type elementType;
  std::optional<llvm::SmallVector<int64_t>> shape;
};

struct Node {
  /// `name` is that of the first output if the model gives none.
  std::string name, opType;
  /// An omitted one is empty.
  std::vector<std::string> inputs, outputs;
  mlir::DictionaryAttr attributes;
};

struct Graph {
  std::vector<Port> inputs, outputs;
  /// In topological order.
  std::vector<Node> nodes;
  llvm::StringMap<mlir::ElementsAttr> constants;
  /// The node outputs that the file names, unlike those of version conversion.
  llvm::StringSet<> sourceTensors;
};

/// Returns the nodes that the outputs depend on, checked against their schemas
/// and in opset 21 or later. All of them have a supported operator.
llvm::Expected<Graph>
readGraph(llvm::MemoryBufferRef file, mlir::MLIRContext *context,
          llvm::function_ref<bool(llvm::StringRef)> isSupported);

/// The type for a `TensorProto.DataType`, or null if qnn has none.
mlir::Type getElementType(int64_t dataType, mlir::MLIRContext *context);
/// Such as "float16".
std::string getDataTypeName(int64_t dataType);

/// Whether sizes in bytes stay far from overflow.
bool hasTractableSize(llvm::ArrayRef<int64_t> shape);

inline std::string describeNode(llvm::StringRef name, llvm::StringRef opType) {
  return ("node '" + name + "' (" + opType + ")").str();
}

} // namespace qopt::importer

#endif // QOPT_LIB_ONNX_GRAPH_H
