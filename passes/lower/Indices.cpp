#include "passes/lower/Indices.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Scalars.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {

/// Counts a negative index from the end. One out of range gives `size` or more,
/// read as unsigned.
static Value resolve(Builder &b, Value stored, const Size &size) {
  Value index = arith::IndexCastOp::create(b, b.getIndexType(), stored);
  Value isNegative = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, index,
                                           buildIndex(b, 0));
  return arith::SelectOp::create(
      b, isNegative, arith::AddIOp::create(b, index, buildIndex(b, size)),
      index);
}

Value resolveWithin(Builder &b, Value stored, const Size &size) {
  return arith::MinUIOp::create(b, resolve(b, stored, size),
                                buildIndex(b, size - 1));
}

void checkIndices(Builder &b, Operation *op, Value indices, const Size &size) {
  // The verifier has seen constant ones.
  if (qnn::getConstant(op->getOperand(1)) && size.isFixed() &&
      !isa<qnn::BlockGatherOp, qnn::RoiAlignOp>(op))
    return;
  AffineMap all =
      b.getMultiDimIdentityMap(qnn::getTensorType(indices).getRank());
  Value yes = qnn::buildStoredConstant(b, b.getI1Type(), 1);
  Value allFit = buildGeneric(
      b, indices, buildFilled(b, {}, yes), {all, all.getSliceMap(0, 0)},
      [&](Builder &inner, ValueRange args) {
        Value fits = arith::CmpIOp::create(inner, arith::CmpIPredicate::ult,
                                           resolve(inner, args[0], size),
                                           buildIndex(inner, size));
        return arith::AndIOp::create(inner, fits, args[1]);
      });
  auto node = op->getLoc()->findInstanceOf<NameLoc>();
  cf::AssertOp::create(
      b, tensor::ExtractOp::create(b, allFit, ValueRange()),
      (node ? "node '" + node.getName().str() + "'" : "an op") +
          " got an index outside its axis" +
          (size.isFixed() ? " of size " + size.str() : ""));
}

SmallVector<Value> checkTuples(Builder &b, Operation *op, Value tuples,
                               const Sizes &sizes) {
  Sizes column = getSizes(tuples);
  column.back() = 1;
  qnn::Shape offsets(column.size(), 0), strides(column.size(), 1);
  SmallVector<Value> columns;
  for (const Size &size : sizes) {
    columns.push_back(buildSlice(b, tuples, offsets, column, strides));
    checkIndices(b, op, columns.back(), size);
    ++offsets.back();
  }
  return columns;
}

} // namespace qopt::lower
