// Each of these puts tasks that do the work of an op on buffers before it.

#ifndef QOPT_PASSES_CPU_KERNELS_GENERATORS_H
#define QOPT_PASSES_CPU_KERNELS_GENERATORS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/kernels/Kernel.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace qopt::cpu {

/// Whether each channel has one filter of its own, short enough to unroll.
inline bool isDepthwise(kernel::ConvOp op) {
  constexpr int64_t kMaxTaps = 128;
  mlir::ShapedType weights = op.getWeights().getShapedType();
  return op.getGroups() > 1 && weights.getShape().back() == 1 &&
         weights.getDimSize(0) == op.getGroupsAttr().getInt() &&
         weights.getNumElements() / weights.getDimSize(0) <= kMaxTaps;
}

/// Leaves `convs` without pads. A buffer gets room around it where its writers
/// allow that, and is copied otherwise.
void makePaddingExplicit(TaskSet &tasks, const Isa &isa,
                         llvm::ArrayRef<kernel::ConvOp> convs);

/// Where AMX then needs fewer products, makes `op` read a copy of its input in
/// which each pixel also holds the channels of those below it.
void stackRows(TaskSet &tasks, const Isa &isa, kernel::ConvOp op);

void generateConv(TaskSet &tasks, const Isa &isa, kernel::ConvOp op);
void generateDepthwise(TaskSet &tasks, const Isa &isa, kernel::ConvOp op);
/// The main loop is the runtime's, so `op` stays, and gets its epilogue as a
/// task.
void generateWinogradEpilogue(TaskSet &tasks, const Isa &isa,
                              kernel::ConvOp op);
/// An open depth of bytes, and an open number of columns, are multiples of
/// these.
constexpr int64_t kOpenDepthUnit = 4, kOpenColumnUnit = 64;
void generateMatMul(TaskSet &tasks, const Isa &isa, kernel::MatMulOp op);
void generateAttention(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op);
void generateBlockDense(TaskSet &tasks, const Isa &isa,
                        kernel::BlockDenseOp op);
/// Whether `op` copies an input to the start of a longer output, as for a
/// cache of qopt-keep-caches.
bool copiesState(mlir::memref::CopyOp op);
void generateAppend(TaskSet &tasks, const Isa &isa, mlir::memref::CopyOp op);
void generateRecurrent(TaskSet &tasks, const Isa &isa, kernel::RecurrentOp op);
void generateShuffle(TaskSet &tasks, const Isa &isa, kernel::ShuffleOp op);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_GENERATORS_H
