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
  return buildReshape(b, operands[0], getSizes(op));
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

/// Reverses the axes whose step is negative.
static Value reverse(Builder &b, Value input, ArrayRef<int64_t> steps) {
  Sizes sizes = getSizes(input);
  Value result = buildEmpty(b, sizes, getElementTypeOrSelf(input));
  AffineMap all = b.getMultiDimIdentityMap(sizes.size());
  if (!sizes.areFixed())
    return buildGeneric(b, {}, result, all, [&](Builder &inner, ValueRange) {
      SmallVector<Value> position = buildPosition(inner, all.getNumDims());
      for (auto [index, size, step] : llvm::zip(position, sizes, steps))
        if (step < 0)
          index =
              arith::SubIOp::create(inner, buildIndex(inner, size - 1), index);
      return tensor::ExtractOp::create(inner, input, position);
    });
  SmallVector<AffineExpr> indices;
  for (auto [loop, size, step] : llvm::zip(all.getResults(), sizes, steps))
    indices.push_back(step > 0 ? loop : (size.get() - 1) - loop);
  return buildGeneric(
      b, input, result,
      {AffineMap::get(sizes.size(), 0, indices, b.getContext()), all},
      [](Builder &, ValueRange args) { return args[0]; });
}

template <typename Op>
static Value lowerSlice(Builder &b, Op op, ValueRange operands) {
  Sizes offsets, sizes = getSizes(op);
  qnn::Shape steps, strides;
  if (std::optional<Sizes> starts = findAmounts(op)) {
    offsets = *starts;
    steps.assign(sizes.size(), 1);
    for (auto [axis, step] :
         llvm::zip(op.getAxes(), op.getSteps().value_or(ArrayRef<int64_t>())))
      steps[axis] = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  } else {
    for (qnn::Span span : op.getSpans()) {
      offsets.push_back(span.start);
      steps.push_back(span.step);
    }
  }
  for (auto [offset, size, step] : llvm::zip(offsets, sizes, steps)) {
    offset += (size - 1) * std::min<int64_t>(step, 0);
    strides.push_back(std::abs(step));
  }
  Value slice =
      strides == steps && sizes == getSizes(operands[0]) && !sizes.areFixed()
          ? operands[0]
          : buildSlice(b, operands[0], offsets, sizes, strides);
  return strides == steps ? slice : reverse(b, slice, steps);
}

static Value lowerBroadcast(Builder &b, qnn::BroadcastOp op,
                            ValueRange operands) {
  return buildLike(b, op, operands[0],
                   [](Builder &, ValueRange args) { return args[0]; });
}

/// A broadcast along a new axis in front of each repeated one.
static Value lowerTile(Builder &b, qnn::TileOp op, ValueRange operands) {
  Sizes single, repeated;
  for (auto [from, to] : llvm::zip(getSizes(operands[0]), getSizes(op))) {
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
  return buildReshape(b, copies, getSizes(op));
}

/// What each output reads, where an axis of `size` is moved on by `start`.
static Value foldIndex(Builder &b, qnn::BorderMode mode, const Size &start,
                       const Size &size) {
  Value index = buildPosition(b, 1).front(), shift = buildIndex(b, start);
  if (mode == qnn::BorderMode::Edge) {
    index = arith::MaxUIOp::create(b, index, shift);
    index = arith::SubIOp::create(b, index, shift);
    index = arith::MinUIOp::create(b, index, buildIndex(b, size - 1));
    return arith::IndexCastOp::create(b, b.getI64Type(), index);
  }
  bool wraps = mode == qnn::BorderMode::Wrap;
  Value period = buildIndex(b, wraps ? size : 2 * size - 2);
  period = b.createOrFold<arith::MaxUIOp>(period, buildIndex(b, 1));
  shift = b.createOrFold<arith::RemUIOp>(shift, period);
  index = arith::AddIOp::create(b, index, period);
  index = arith::SubIOp::create(b, index, shift);
  index = arith::RemUIOp::create(b, index, period);
  if (!wraps)
    index = arith::MinUIOp::create(b, index,
                                   arith::SubIOp::create(b, period, index));
  return arith::IndexCastOp::create(b, b.getI64Type(), index);
}

static Value lowerExtend(Builder &b, qnn::ExtendOp op, ValueRange operands) {
  std::optional<Sizes> open = findAmounts(op);
  Sizes amounts = open ? *open : Sizes(*qnn::getKnownIntegers(op.getAmounts()));
  Sizes kept = getSizes(operands[0]);
  Sizes offsets(kept.size(), Size(0)), low = offsets, high = offsets;
  // An open amount is not negative.
  auto getAdded = [](const Size &amount) {
    return amount.isFixed() && amount.get() < 0 ? 0 : amount;
  };
  SmallVector<Value> tables(kept.size());
  bool fills = op.getMode() == qnn::BorderMode::Constant;
  for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
    Size after = amounts[op.getAxes().size() + i];
    low[axis] = getAdded(amounts[i]);
    high[axis] = getAdded(after);
    offsets[axis] = low[axis] - amounts[i];
    kept[axis] -= offsets[axis] + high[axis] - after;
    if (fills || low[axis] + high[axis] == 0)
      continue;
    Size start = low[axis], size = kept[axis];
    tables[axis] =
        buildElementwise(b, {start + size + high[axis]}, b.getI64Type(), {},
                         [&](Builder &inner, ValueRange) {
                           return foldIndex(inner, op.getMode(), start, size);
                         });
  }
  Value input = operands[0];
  if (kept != getSizes(input))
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
  Sizes offsets(rank, Size(0));
  qnn::Shape strides(rank, 1);
  for (Value part : parts) {
    Sizes shape = getSizes(part);
    SmallVector<OpFoldResult> starts = kernel::buildSizes(b, offsets);
    result = tensor::InsertSliceOp::create(
        b, part, result, starts, kernel::buildSizes(b, shape),
        getAsIndexOpFoldResult(b.getContext(), strides));
    offsets[axis] += shape[axis];
  }
  return result;
}

static Value lowerConcat(Builder &b, qnn::ConcatOp op, ValueRange operands) {
  RankedTensorType type = op.getType().clone(qnn::getStorageType(op.getType()));
  int64_t axis = op.getAxisAttr().getInt();
  SmallVector<Value> parts = llvm::filter_to_vector(
      operands, [](Value part) { return !kernel::isEmpty(part); });
  // Bufferization takes time in the fourth power of the insertions into one
  // buffer, so very many parts are first joined in buffers of their own.
  constexpr size_t kMaxParts = 64, kGroupSize = 16;
  while (parts.size() > kMaxParts) {
    SmallVector<Value> groups;
    for (size_t first = 0; first < parts.size(); first += kGroupSize) {
      ArrayRef<Value> group =
          ArrayRef(parts).drop_front(first).take_front(kGroupSize);
      Sizes shape = getSizes(op);
      shape[axis] = 0;
      for (Value part : group)
        shape[axis] += getSizes(part)[axis];
      Value buffer = bufferization::AllocTensorOp::create(
          b, type.clone(shape.toShape()), kernel::buildOpenSizes(b, shape));
      groups.push_back(insertParts(b, group, buffer, axis));
    }
    parts = groups;
  }
  return insertParts(b, parts,
                     buildEmpty(b, getSizes(op), type.getElementType()), axis);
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
