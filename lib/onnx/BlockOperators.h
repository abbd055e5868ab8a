// Keeps weights in blocks that a DequantizeLinear gives to layers.

#ifndef QOPT_LIB_ONNX_BLOCKOPERATORS_H
#define QOPT_LIB_ONNX_BLOCKOPERATORS_H

#include "lib/onnx/NodeImporter.h"

namespace qopt::onnxio {

/// Notes that `real` is the result of the DequantizeLinear `node`. False unless
/// that has a constant matrix in blocks of a supported size.
bool noteDequantizedBlocks(NodeImporter &node, mlir::Value real);
/// Once all nodes are imported. Warns of those that other ops read too.
void fuseDequantizedBlocks(GraphImporter &graph, mlir::Block &body);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_BLOCKOPERATORS_H
