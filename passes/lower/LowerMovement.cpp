// Lowers constants and the ops that only move elements.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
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

template <typename Op>
static Value lowerSlice(Builder &b, Op op, ValueRange operands) {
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

static Value lowerBroadcast(Builder &b, qnn::BroadcastOp op,
                            ValueRange operands) {
  return buildLike(b, op, operands[0],
                   [](Builder &, ValueRange args) { return args[0]; });
}

/// A broadcast along a new axis in front of each repeated one.
static Value lowerTile(Builder &b, qnn::TileOp op, ValueRange operands) {
  qnn::Shape single, repeated;
  for (auto [from, to] :
       llvm::zip(op.getInput().getType().getShape(), op.getType().getShape())) {
    if (from != to) {
      single.push_back(1);
      repeated.push_back(to / from);
    }
    single.push_back(from);
    repeated.push_back(from);
  }
  Value copies =
      buildElementwise(b, repeated, qnn::getStorageType(op.getType()),
                       buildReshape(b, operands[0], single),
                       [](Builder &, ValueRange args) { return args[0]; });
  return buildReshape(b, copies, op.getType().getShape());
}

/// The index that stands in for one outside `[0, size)`.
static int64_t foldIndex(qnn::BorderMode mode, int64_t index, int64_t size) {
  if (mode == qnn::BorderMode::Wrap)
    return llvm::mod(index, size);
  if (mode == qnn::BorderMode::Edge || size == 1)
    return std::clamp<int64_t>(index, 0, size - 1);
  return size - 1 - std::abs(llvm::mod(index, 2 * (size - 1)) - (size - 1));
}

static Value lowerExtend(Builder &b, qnn::ExtendOp op, ValueRange operands) {
  qnn::Shape amounts = *qnn::getKnownIntegers(op.getAmounts());
  qnn::Shape kept(op.getInput().getType().getShape());
  qnn::Shape offsets(kept.size(), 0), low = offsets, high = offsets;
  SmallVector<qnn::Shape> tables(kept.size());
  bool fills = op.getMode() == qnn::BorderMode::Constant;
  for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
    int64_t after = amounts[op.getAxes().size() + i];
    low[axis] = std::max<int64_t>(amounts[i], 0);
    high[axis] = std::max<int64_t>(after, 0);
    offsets[axis] = low[axis] - amounts[i];
    kept[axis] -= offsets[axis] + high[axis] - after;
    if (!fills && low[axis] + high[axis] > 0)
      for (int64_t index : llvm::seq(-low[axis], kept[axis] + high[axis]))
        tables[axis].push_back(foldIndex(op.getMode(), index, kept[axis]));
  }
  Value input = operands[0];
  if (kept != op.getInput().getType().getShape())
    input = buildSlice(b, input, offsets, kept, qnn::Shape(kept.size(), 1));
  if (!fills)
    return buildLookup(b, input, tables);
  return buildPad(b, input, low, high,
                  qnn::buildStoredConstant(b, op.getType(),
                                           op.getFill().convertToDouble()));
}

static Value lowerRange(Builder &b, qnn::RangeOp op, ValueRange operands) {
  auto element = [](Builder &inner, ValueRange args) -> Value {
    Value index = convertScalarToDtype(
        inner, inner.getLoc(),
        arith::IndexCastOp::create(inner, inner.getI64Type(),
                                   linalg::IndexOp::create(inner, 0)),
        args[0].getType(), /*isUnsignedCast=*/false);
    if (index.getType().isF32())
      return qnn::buildAdd(inner, args[0],
                           arith::MulFOp::create(inner, index, args[1]));
    return qnn::buildAdd(inner, args[0],
                         arith::MulIOp::create(inner, index, args[1]));
  };
  return buildLike(b, op, {operands[0], operands[2]}, element);
}

/// Fills `result` with `parts`, one after another along `axis`.
static Value insertParts(Builder &b, ValueRange parts, Value result,
                         int64_t axis) {
  int64_t rank = qnn::getTensorType(result).getRank();
  qnn::Shape offsets(rank, 0), strides(rank, 1);
  for (Value part : parts) {
    ArrayRef<int64_t> shape = qnn::getTensorType(part).getShape();
    result = tensor::InsertSliceOp::create(
        b, part, result, getAsIndexOpFoldResult(b.getContext(), offsets),
        getAsIndexOpFoldResult(b.getContext(), shape),
        getAsIndexOpFoldResult(b.getContext(), strides));
    offsets[axis] += shape[axis];
  }
  return result;
}

static Value lowerConcat(Builder &b, qnn::ConcatOp op, ValueRange operands) {
  RankedTensorType type = op.getType().clone(qnn::getStorageType(op.getType()));
  int64_t axis = op.getAxisAttr().getInt();
  SmallVector<Value> parts = llvm::filter_to_vector(operands, [](Value part) {
    return qnn::getTensorType(part).getNumElements() > 0;
  });
  // Bufferization takes time in the fourth power of the insertions into one
  // buffer, so very many parts are first joined in buffers of their own.
  constexpr size_t kMaxParts = 64, kGroupSize = 16;
  while (parts.size() > kMaxParts) {
    SmallVector<Value> groups;
    for (size_t first = 0; first < parts.size(); first += kGroupSize) {
      ArrayRef<Value> group =
          ArrayRef(parts).drop_front(first).take_front(kGroupSize);
      qnn::Shape shape(type.getShape());
      shape[axis] = 0;
      for (Value part : group)
        shape[axis] += qnn::getTensorType(part).getDimSize(axis);
      Value buffer = bufferization::AllocTensorOp::create(b, type.clone(shape),
                                                          ValueRange());
      groups.push_back(insertParts(b, group, buffer, axis));
    }
    parts = groups;
  }
  return insertParts(
      b, parts, buildEmpty(b, type.getShape(), type.getElementType()), axis);
}

void populateMovementPatterns(const TypeConverter &converter,
                              RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerConstant, lowerShapeOf,
               lowerReshape<qnn::ReshapeOp>,
               lowerReshape<qnn::DynamicReshapeOp>, lowerTranspose, lowerPad,
               lowerReshape<qnn::ReinterpretOp>, lowerSlice<qnn::SliceOp>,
               lowerSlice<qnn::DynamicSliceOp>, lowerBroadcast, lowerTile,
               lowerExtend, lowerRange, lowerConcat);
}

} // namespace qopt::lower
