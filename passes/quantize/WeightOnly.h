// Layers that compute in float, from weights that are stored in 8 bits.

#ifndef QOPT_PASSES_QUANTIZE_WEIGHTONLY_H
#define QOPT_PASSES_QUANTIZE_WEIGHTONLY_H

#include "dialects/qnn/QnnInterfaces.h"

namespace qopt {

/// Whether the recipe key `int8_weights` can act on `op`, of a float model.
bool canBeWeightOnly(mlir::Operation *op);

/// Whether a float layer has a constant bias that is to take up the mean error
/// of its weights.
bool hasBiasToCorrect(qnn::ContractionOpInterface layer);
/// Subtracts each filter's mean error from such a bias. There may be no errors.
void correctBias(qnn::ContractionOpInterface layer,
                 llvm::ArrayRef<float> errors);

int64_t countFilters(qnn::ContractionOpInterface layer);

class WeightOnlyRewriter {
public:
  /// Makes the weights of `layer` a dequantize of an int8 constant, and
  /// corrects its bias by `inputMeans`, if there are any.
  void rewrite(qnn::ContractionOpInterface layer,
               llvm::ArrayRef<float> inputMeans);

private:
  /// The dequantizes by their integers' source, as layers may share weights.
  llvm::DenseMap<mlir::Value, mlir::Value> shared;
};

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_WEIGHTONLY_H
