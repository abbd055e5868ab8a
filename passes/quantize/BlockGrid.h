// Chooses the scale and the zero point of a block of weights.

#ifndef QOPT_PASSES_QUANTIZE_BLOCKGRID_H
#define QOPT_PASSES_QUANTIZE_BLOCKGRID_H

#include "dialects/qnn/Blocks.h"

namespace qopt {

/// The numbers that a block can hold.
struct BlockGrid {
  /// In steps from zero.
  float round(float weight) const {
    // Floats this large are whole numbers, and std::rint would be a call.
    constexpr float kRounder = 0x1.8p23F;
    return (std::min(std::max(weight / scale, lowest), highest) + kRounder) -
           kRounder;
  }

  float scale, lowest, highest;
};

struct BlockRule {
  /// Its scale fits 16 bits. `importance` weighs each squared error, and may be
  /// null.
  BlockGrid fit(llvm::ArrayRef<float> weights, const float *importance) const;
  /// Fits each block of a row.
  std::vector<BlockGrid> fitRow(llvm::ArrayRef<float> weights,
                                llvm::ArrayRef<float> importance) const;
  /// Stores the nearest numbers of `grids`.
  void setRow(qnn::BlockMatrix &matrix, int64_t row,
              llvm::ArrayRef<float> weights,
              llvm::ArrayRef<BlockGrid> grids) const;
  qnn::BlockFormat getFormat(int64_t rows, int64_t columns) const {
    return {rows, columns, bits <= 4 ? 4 : 8, size};
  }

  int bits, size;
  bool isSymmetric;
};

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_BLOCKGRID_H
