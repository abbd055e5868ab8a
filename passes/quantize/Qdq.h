// Questions about a graph that came with its own scales.

#ifndef QOPT_PASSES_QUANTIZE_QDQ_H
#define QOPT_PASSES_QUANTIZE_QDQ_H

#include "dialects/qnn/QuantParams.h"

namespace qopt {

/// The scales of a constant or tensor that is dequantized, and perhaps
/// transposed, to give `value`. Their axis is that of `value`.
std::optional<qnn::QuantParams> findDequantizedParams(mlir::Value value);

/// Whether a layer under `root` runs on integers, or will after qopt-fuse-qdq;
/// or else whether both an activation and a layer's weights are quantized, or
/// some weights are in blocks.
bool cameWithScales(mlir::Operation *root);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_QDQ_H
