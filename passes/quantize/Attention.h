// Keeps attention weights accurate in 8 bits.

#ifndef QOPT_PASSES_QUANTIZE_ATTENTION_H
#define QOPT_PASSES_QUANTIZE_ATTENTION_H

#include "mlir/IR/Block.h"

namespace qopt {

/// `softmax(x) * v` becomes `exp(x - max) * v / sum`. Most weights of a long,
/// even row would round to 0 after the division; before it, each row reaches 1.
void deferSoftmaxDivisions(mlir::Block &body);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_ATTENTION_H
