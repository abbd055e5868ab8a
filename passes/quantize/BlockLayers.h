// Finds and rewrites the layers whose weights are to be in blocks.

#ifndef QOPT_PASSES_QUANTIZE_BLOCKLAYERS_H
#define QOPT_PASSES_QUANTIZE_BLOCKLAYERS_H

#include "passes/quantize/BlockGrid.h"

namespace qopt {

/// Whether `op` is a dense layer or an embedding with constant weights.
bool canHaveBlocks(mlir::Operation *op);
/// Whether its recipe asks for them too.
bool asksForBlocks(mlir::Operation *op);

/// The layers that share one matrix of weights.
struct BlockLayer {
  int64_t getRows() const { return weights.getShapedType().getDimSize(0); }
  int64_t getColumns() const { return weights.getShapedType().getDimSize(1); }
  /// Multiplied by `factors`, unless there are none.
  std::vector<float> readRow(int64_t row,
                             llvm::ArrayRef<float> factors = {}) const;

  /// Keeps `factors`, and unless they are null, the weights that were rounded
  /// after being multiplied by those.
  void setRounded(const qnn::BlockMatrix *rounded,
                  llvm::ArrayRef<float> factors) const;
  /// Builds the rounded form of each reader, right after it.
  llvm::SmallVector<mlir::Value> buildRounded() const;

  mlir::ElementsAttr weights;
  llvm::SmallVector<mlir::Operation *> readers;
  /// With the most bits that any reader asks for.
  BlockRule rule;
};

std::vector<BlockLayer> findBlockLayers(mlir::Block &body);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_BLOCKLAYERS_H
