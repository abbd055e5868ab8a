// Rounds the weights that a recurrent layer applies to its state.

#ifndef QOPT_PASSES_QUANTIZE_RECURRENT_H
#define QOPT_PASSES_QUANTIZE_RECURRENT_H

#include "dialects/qnn/QnnOps.h"

namespace qopt {

/// The dense layer that computes the gates from the input, or null. The two
/// count as one layer, and are int8 or float together.
qnn::DenseOp findGateLayer(qnn::RecurrentOp op);

/// False if its weights are no finite float constant.
bool quantizeRecurrent(qnn::RecurrentOp op);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_RECURRENT_H
