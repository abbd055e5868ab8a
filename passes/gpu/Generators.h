// Each of these puts the launch of a new kernel before its op.

#ifndef QOPT_PASSES_GPU_GENERATORS_H
#define QOPT_PASSES_GPU_GENERATORS_H

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/RowGroup.h"
#include "passes/gpu/Nest.h"

namespace qopt::simt {

/// For operands as qopt-align-operands leaves them.
void generateTensorCoreConv(KernelSet &set, kernel::ConvOp op);
void generateTensorCoreMatMul(KernelSet &set, kernel::MatMulOp op);
/// The same with wgmma. Gives false if the GPU or the layer does not suit it.
bool generateStreamedConv(KernelSet &set, kernel::ConvOp op);

/// For heads of up to `kMaxHeadWidth`. The epilogue's operands are contiguous.
void generateAttention(KernelSet &set, kernel::AttentionOp op);

/// For any convolution, but fast only for small groups.
void generateDirectConv(KernelSet &set, kernel::ConvOp op);

/// False for a shallow product of floats, which gets the direct kernel.
bool usesTensorCores(kernel::MatMulOp op);
void generateDirectMatMul(KernelSet &set, kernel::MatMulOp op);

/// For any nest. `start`, if given, is a scalar that replaces the old contents
/// of its result.
void generatePointKernel(KernelSet &set, LoopNest nest, mlir::Value start);

/// A group of only `seed`, if that reduces rows that are contiguous, or few and
/// long.
std::optional<RowGroup> startRowGroup(const LoopNest &seed);
/// The launch goes before the group's last op.
void generateRowKernel(KernelSet &set, const RowGroup &group);

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_GENERATORS_H
