// An ONNX graph as plain data, which keeps protobuf out of most of the
// importer.

#ifndef QOPT_LIB_ONNX_GRAPH_H
#define QOPT_LIB_ONNX_GRAPH_H

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace onnx {
class NodeProto;
} // namespace onnx

namespace qopt::onnxio {

struct Graph;

/// An input or output of the graph, as declared.
struct Port {
  std::string name;
  /// Null if an output declares none.
  mlir::Type elementType;
  std::optional<llvm::SmallVector<int64_t>> shape;
  /// One per axis; empty for a fixed or unnamed one.
  std::vector<std::string> dimNames;
};

struct Node {
  /// `name` is that of the first output if the model gives none. `opType`
  /// starts with its domain, unless that is the standard one.
  std::string name, opType;
  /// An omitted one is empty.
  std::vector<std::string> inputs, outputs;
  mlir::DictionaryAttr attributes;
  /// On import: its integers have 4 bits, though each is held in a byte.
  bool hasNibbles = false;
  /// The attributes that are graphs. Those can read the tensors around them.
  std::map<std::string, std::shared_ptr<Graph>> graphs = {};
  /// On import, if its operator has a function body.
  std::shared_ptr<const onnx::NodeProto> proto = nullptr;
};

struct Graph {
  /// That of the file.
  int64_t opset = 0;
  std::vector<Port> inputs, outputs;
  /// In topological order.
  std::vector<Node> nodes;
  llvm::StringMap<mlir::ElementsAttr> constants;
  /// The tensors that are int4 or uint4 in the file, and bytes here.
  llvm::StringSet<> nibbles;
  /// For each inlined node and tensor, what libonnx calls it.
  llvm::StringMap<std::string> aliases;
  /// On import: that of the whole model, as the file gives it.
  std::string hash;
  /// The node outputs that the file names, unlike those of version conversion.
  llvm::StringSet<> sourceTensors;
  /// As in `onnx.metadata`, or null.
  mlir::DictionaryAttr metadata;
  /// Those of them that version conversion gave to a node of its own.
  llvm::StringSet<> movedTensors;
};

/// Visits the names that `node` reads, in its graphs too.
void forEachRead(Node &node, llvm::function_ref<void(std::string &)> visit);

/// Returns the nodes that the outputs depend on, checked against their schemas
/// and in opset 21 or later. All of them have a supported operator. `inputs`
/// and `outputs` are as in `ImportOptions`.
llvm::Expected<Graph>
readGraph(llvm::MemoryBufferRef file, mlir::MLIRContext *context,
          llvm::ArrayRef<std::string> inputs,
          llvm::ArrayRef<std::string> outputs,
          llvm::function_ref<bool(llvm::StringRef)> isSupported,
          llvm::function_ref<void()> dropPages);

/// The function body that ONNX gives for `node`, on inputs of `types`, which
/// are null where one is omitted. The graph reads the node's inputs by name.
llvm::Expected<Graph> expandNode(const Node &node, int64_t opset,
                                 llvm::ArrayRef<mlir::Type> types);

/// A file beside the model, for all but its smallest tensors.
struct ExternalData {
  llvm::StringRef location;
  llvm::raw_ostream &os;
};

/// False for a kind of attribute that only import knows, such as a tensor.
bool canWriteAttribute(mlir::NamedAttribute attribute);
/// The attributes of `node`, with the default values of those that it omits.
mlir::DictionaryAttr addDefaultAttributes(const Node &node, int64_t opset);
/// The oldest opset, from the base one on, for an operator from a file of
/// `opset`.
int64_t findLeastOpset(llvm::StringRef opType, int64_t opset);

/// Whether the graph would pass protobuf's limit of 2 GB.
bool needsExternalData(const Graph &graph);
llvm::Error writeGraph(const Graph &graph, llvm::raw_ostream &os,
                       std::optional<ExternalData> external = {});

/// The opset that the operator tables are written for, and that is exported.
constexpr int kBaseOpset = 21;

/// The `TensorProto.DataType` of a type that `getElementType` gives.
int64_t getDataType(mlir::Type type);
/// The type for a `TensorProto.DataType`, or null if qnn has none.
mlir::Type getElementType(int64_t dataType, mlir::MLIRContext *context);
/// For int4 and uint4, the 8-bit type that holds one; otherwise null.
mlir::Type getNibbleHolder(int64_t dataType, mlir::MLIRContext *context);
/// Such as "float16".
std::string getDataTypeName(int64_t dataType);

inline std::string describeNode(llvm::StringRef name, llvm::StringRef opType) {
  return ("node '" + name + "' (" + opType + ")").str();
}

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_GRAPH_H
