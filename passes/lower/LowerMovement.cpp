// Lowers constants and the ops that only move elements.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {

static Value lowerConstant(Builder &b, qnn::ConstantOp op, ValueRange) {
  RankedTensorType type = op.getType().clone(qnn::getStorageType(op.getType()));
  return arith::ConstantOp::create(b, qnn::retypeElements(op.getValue(), type));
}

static Value lowerShapeOf(Builder &b, qnn::ShapeOfOp op, ValueRange) {
  return arith::ConstantOp::create(
      b, b.getI64TensorAttr(op.getInput().getType().getShape()));
}

template <typename Op>
static Value lowerReshape(Builder &b, Op op, ValueRange operands) {
  return buildReshape(b, operands[0], op.getType().getShape());
}

static Value lowerTranspose(Builder &b, qnn::TransposeOp op,
                            ValueRange operands) {
  return buildTranspose(b, operands[0], op.getPermutation());
}

static Value lowerPad(Builder &b, qnn::PadOp op, ValueRange operands) {
  return buildPad(b, operands[0], op.getLow(), op.getHigh(),
                  qnn::buildStoredConstant(b, op.getType(),
                                           op.getFill().convertToDouble()));
}

static Value lowerSlice(Builder &b, qnn::SliceOp op, ValueRange operands) {
  qnn::Shape offsets, sizes, strides;
  SmallVector<AffineExpr> indices;
  for (auto [start, size, step] : op.getSpans()) {
    AffineExpr loop = b.getAffineDimExpr(indices.size());
    indices.push_back(step > 0 ? loop : (size - 1) - loop);
    offsets.push_back(step > 0 ? start : start + (size - 1) * step);
    sizes.push_back(size);
    strides.push_back(std::abs(step));
  }
  Value slice = buildSlice(b, operands[0], offsets, sizes, strides);
  AffineMap reversal = AffineMap::get(sizes.size(), 0, indices, b.getContext());
  if (reversal.isIdentity())
    return slice;
  return buildGeneric(b, slice,
                      buildEmpty(b, sizes, qnn::getStorageType(op.getType())),
                      {reversal, b.getMultiDimIdentityMap(sizes.size())},
                      [](Builder &, ValueRange args) { return args[0]; });
}

static Value lowerGather(Builder &b, qnn::GatherOp op, ValueRange operands) {
  RankedTensorType type = op.getType();
  int64_t axis = op.getAxisAttr().getInt();
  int64_t indicesEnd = axis + op.getIndices().getType().getRank();
  AffineMap all = b.getMultiDimIdentityMap(type.getRank());
  auto pick = [&](Builder &inner, ValueRange args) -> Value {
    Value index =
        arith::IndexCastOp::create(inner, inner.getIndexType(), args[0]);
    Value size = inner.create<arith::ConstantIndexOp>(
        op.getInput().getType().getDimSize(axis));
    SmallVector<Value> position;
    for (int64_t loop : llvm::seq(type.getRank()))
      if (loop < axis || loop >= indicesEnd)
        position.push_back(linalg::IndexOp::create(inner, loop));
    // The verifier has checked that the index is in [-size, size).
    position.insert(
        position.begin() + axis,
        arith::RemUIOp::create(inner, arith::AddIOp::create(inner, index, size),
                               size));
    return tensor::ExtractOp::create(inner, operands[0], position);
  };
  return buildGeneric(b, operands[1],
                      buildEmpty(b, type.getShape(), qnn::getStorageType(type)),
                      {all.getSliceMap(axis, indicesEnd - axis), all}, pick);
}

static Value lowerConcat(Builder &b, qnn::ConcatOp op, ValueRange operands) {
  RankedTensorType type = op.getType();
  Value result = buildEmpty(b, type.getShape(), qnn::getStorageType(type));
  qnn::Shape offsets(type.getRank(), 0), strides(type.getRank(), 1);
  for (Value operand : operands) {
    RankedTensorType part = qnn::getTensorType(operand);
    if (part.getNumElements() == 0)
      continue;
    result = tensor::InsertSliceOp::create(
        b, operand, result, getAsIndexOpFoldResult(b.getContext(), offsets),
        getAsIndexOpFoldResult(b.getContext(), part.getShape()),
        getAsIndexOpFoldResult(b.getContext(), strides));
    offsets[op.getAxis()] += part.getDimSize(op.getAxis());
  }
  return result;
}

void populateMovementPatterns(const TypeConverter &converter,
                              RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerConstant, lowerShapeOf,
               lowerReshape<qnn::ReshapeOp>,
               lowerReshape<qnn::DynamicReshapeOp>, lowerTranspose, lowerPad,
               lowerSlice, lowerGather, lowerConcat);
}

} // namespace qopt::lower
