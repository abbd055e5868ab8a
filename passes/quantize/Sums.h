// The scale on which quantized tensors are added.

#ifndef QOPT_PASSES_QUANTIZE_SUMS_H
#define QOPT_PASSES_QUANTIZE_SUMS_H

#include "dialects/qnn/QuantParams.h"

namespace qopt {

/// 32 bits for a sum that ends up as `result`. With 8 more bits of fraction,
/// rounding the operands adds nothing measurable to rounding the result.
inline qnn::QuantParams getSumParams(const qnn::QuantParams &result) {
  double finest = *llvm::min_element(result.scales);
  return qnn::QuantParams::perTensor(
      32, /*isSigned=*/true, result.width == 32 ? finest : finest / 256);
}

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_SUMS_H
