// Turns ONNX's messages for ports and nodes into plain data.

#ifndef QOPT_LIB_ONNX_NODEREADER_H
#define QOPT_LIB_ONNX_NODEREADER_H

#include "lib/onnx/Graph.h"

#include <onnx/onnx_pb.h>

namespace qopt::onnxio {

/// Its functions throw a `ModelError`.
struct NodeReader {
  Port readPort(const onnx::ValueInfoProto &value, bool isInput) const;
  Node readNode(const onnx::NodeProto &node);
  /// For a graph that is an attribute.
  Graph readBody(const onnx::GraphProto &proto);
  mlir::Attribute readAttribute(const onnx::AttributeProto &attribute) const;
  /// Whether the node works on 4-bit integers. Notes the results that are such.
  bool followNibbles(const onnx::NodeProto &node);

  llvm::StringRef modelPath;
  mlir::MLIRContext *context;
  /// As in `Graph`.
  llvm::StringSet<> &nibbles;
};

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_NODEREADER_H
