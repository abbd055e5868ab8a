// An operand of attention, as a batch of matrices.

#ifndef QOPT_PASSES_CODEGEN_MATRICES_H
#define QOPT_PASSES_CODEGEN_MATRICES_H

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/Int.h"

namespace qopt {

/// An operand or the result, with its axes in the op's order.
struct Matrices {
  Matrices(kernel::AttentionOp op, mlir::OpOperand &operand);

  Sizes getBatch() const { return shape.view().drop_back(2); }
  Size count() const { return multiplyAll(getBatch()); }
  Size getRows() const { return shape.end()[-2]; }
  /// Only a mask's can be open.
  int64_t getColumns() const { return shape.back().get(); }
  Size getRowStride() const { return strides.end()[-2]; }

  /// The number of the one that serves matrix `index` of `result`.
  Int findMatrix(Int index, const Matrices &result) const;
  /// The offset of a matrix.
  Int locate(Int matrix) const;

  mlir::Value view;
  Sizes shape, strides;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_MATRICES_H
