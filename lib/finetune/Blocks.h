// Cuts a simulation into the parts that are trained one after another.

#ifndef QOPT_LIB_FINETUNE_BLOCKS_H
#define QOPT_LIB_FINETUNE_BLOCKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace qopt {

struct TrainingBlock {
  /// Its results, and the float model's tensors that they should equal.
  llvm::SmallVector<mlir::Value> results, targets;
  /// The results of this and earlier blocks that later ones read.
  llvm::SmallVector<mlir::Value> live;
};

/// `student` simulates `teacher`, and both have the same static shapes. A block
/// has two layers or more, and ends where one tensor carries all that was
/// computed, as after a residual sum. Its results are not yet rounded.
std::vector<TrainingBlock> cutIntoBlocks(mlir::func::FuncOp student,
                                         mlir::func::FuncOp teacher);

} // namespace qopt

#endif // QOPT_LIB_FINETUNE_BLOCKS_H
