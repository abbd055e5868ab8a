// Finds the places where a runtime would rewrite a quantized graph wrongly.
// The export puts a barrier there: a Max with minus infinity, which changes no
// value. The faults are those of ONNX Runtime 1.26 and OpenVINO 2026.5.

#ifndef QOPT_LIB_ONNX_BARRIERS_H
#define QOPT_LIB_ONNX_BARRIERS_H

#include "lib/onnx/GraphBuilder.h"

namespace qopt::onnxio {

/// Between `op` and its first operand.
bool needsBarrierBefore(mlir::Operation *op, const ModelTraits &traits);
/// Between `op` and the rounding of its result, or its readers.
bool needsBarrierAfter(mlir::Operation *op, const ModelTraits &traits);

GraphBuilder::Name addBarrier(GraphBuilder &g, const GraphBuilder::Name &real);

/// Whether `op` is quantized and has no bias other than zeros. OpenVINO then
/// moves the scales of its filters past the ops that follow.
bool isScaledLast(qnn::DenseOp op);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_BARRIERS_H
