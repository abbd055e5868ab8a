// The matrices that attention reads, and their packing for its two products.

#ifndef QOPT_PASSES_CPU_KERNELS_ATTENTIONOPERANDS_H
#define QOPT_PASSES_CPU_KERNELS_ATTENTIONOPERANDS_H

#include "passes/codegen/Matrices.h"
#include "passes/cpu/kernels/Kernel.h"

namespace qopt::cpu {

/// The query, the key or the value, as a product takes it: in floats, in bytes
/// with VNNI, and otherwise in 16 bits, as pairs of bytes could saturate.
struct Factor : Matrices {
  Factor(const Isa &isa, kernel::AttentionOp op, mlir::OpOperand &operand);

  /// `count` elements in that form, then zeros up to `width`.
  mlir::Value load(Kernel &k, Address from, int64_t count, int64_t width) const;
  mlir::Type getSumType() const;
  Size countSteps(const Size &depth) const {
    return divideUp(depth, stepDepth);
  }

  mlir::Type element;
  /// The elements in 32 bits.
  int64_t stepDepth;
  /// What is left to subtract from the loaded elements.
  int64_t zeroPoint = 0;

private:
  bool isUnsigned;
  /// What loading adds to a stored integer.
  int64_t shift = 0;
};

/// Whether a run with a single query reads the keys and values where they are.
/// Packing them would take longer than its products.
bool hasDirectForm(kernel::AttentionOp op);
/// Runs `body` for each job, unless the run takes the other form.
void runJobsOfForm(Kernel &k, kernel::AttentionOp op, bool isDirect,
                   const Size &count, llvm::function_ref<void(Int)> body);

/// Buffers of the host with a row for each matrix. A row has a vector for each
/// step of the depth, first for one vector of columns and then for the next.
struct PackedKeys {
  mlir::Value keys;
  /// For each key, the first sum of its products with a query.
  mlir::Value starts;
};
PackedKeys packKeys(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op,
                    const Factor &query, const Factor &key);
/// The last key stands in for those that fill the last vector or step.
mlir::Value packValues(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op,
                       const Factor &value);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_ATTENTIONOPERANDS_H
