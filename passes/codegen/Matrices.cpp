#include "passes/codegen/Matrices.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt {

Matrices::Matrices(kernel::AttentionOp op, OpOperand &operand)
    : view(operand.get()),
      shape(kernel::getSizes(view).permute(op.getAxesOf(operand))),
      strides(findLayout(view)->strides.permute(op.getAxesOf(operand))) {}

Int Matrices::findMatrix(Int index, const Matrices &result) const {
  if (getBatch() == result.getBatch())
    return index;
  Int matrix = index.lift(0);
  for (auto [size, whole, stride] :
       llvm::zip(getBatch(), result.getBatch(), result.getBatch().getStrides()))
    matrix = matrix * size + index / stride % whole / (whole / size);
  return matrix;
}

Int Matrices::locate(Int matrix) const {
  Int offset = matrix.lift(0);
  for (auto [size, inner, stride] :
       llvm::zip(getBatch(), getBatch().getStrides(), strides))
    offset = offset + matrix / inner % size * stride;
  return offset;
}

} // namespace qopt
