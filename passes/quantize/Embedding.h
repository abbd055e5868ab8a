// Stores the tables of embedding layers in 8 bits.

#ifndef QOPT_PASSES_QUANTIZE_EMBEDDING_H
#define QOPT_PASSES_QUANTIZE_EMBEDDING_H

#include "dialects/qnn/QnnOps.h"

namespace qopt {

class QuantizationPlan;

/// Whether `op` reads rows of a constant matrix that is worth shrinking.
bool isEmbedding(qnn::GatherOp op);

/// Gives each table that feeds a layer a scale per row, so that a rare large
/// row costs the others nothing. Each of its readers becomes a gather of bytes
/// times one of scales.
void quantizeEmbeddings(mlir::Block &body, const QuantizationPlan &plan);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_EMBEDDING_H
