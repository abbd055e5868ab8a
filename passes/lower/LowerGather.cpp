// Lowers the ops that read at indices which are data.

#include "passes/lower/Indices.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;

/// `locate` turns the result's position into the input's, given an element of
/// each of `indices`, which `map` reads.
static Value buildGather(
    Builder &b, Operation *op, Value input, ValueRange indices, AffineMap map,
    function_ref<void(Builder &, SmallVector<Value> &, ValueRange)> locate) {
  RankedTensorType type = getTensorType(op->getResult(0));
  Value result =
      buildEmpty(b, getSizes(op->getResult(0)), qnn::getStorageType(type));
  if (kernel::isEmpty(input))
    return result;
  SmallVector<AffineMap> maps(indices.size(), map);
  maps.push_back(b.getMultiDimIdentityMap(type.getRank()));
  return buildGeneric(
      b, indices, result, maps, [&](Builder &inner, ValueRange args) {
        SmallVector<Value> position = buildPosition(inner, type.getRank());
        locate(inner, position, args.drop_back());
        return tensor::ExtractOp::create(inner, input, position);
      });
}

static Value lowerGather(Builder &b, qnn::GatherOp op, ValueRange operands) {
  int64_t axis = op.getAxisAttr().getInt();
  Size size = getSizes(operands[0])[axis];
  int64_t indexRank = op.getIndices().getType().getRank();
  if (std::optional<qnn::Shape> known = qnn::getKnownIntegers(op.getIndices());
      known && known->size() == 1 &&
      (size.isFixed() || known->front() == 0 || known->front() == -1)) {
    Sizes sizes = getSizes(operands[0]);
    Sizes offsets(sizes.size(), Size(0));
    qnn::Shape strides(sizes.size(), 1);
    offsets[axis] = size.isFixed() ? llvm::mod(known->front(), size.get())
                                   : known->front() * (1 - size);
    sizes[axis] = 1;
    return buildReshape(b, buildSlice(b, operands[0], offsets, sizes, strides),
                        getSizes(op));
  }
  checkIndices(b, op, operands[1], size);
  AffineMap all = b.getMultiDimIdentityMap(op.getType().getRank());
  return buildGather(
      b, op, operands[0], operands[1], all.getSliceMap(axis, indexRank),
      [&](Builder &inner, SmallVector<Value> &position, ValueRange index) {
        Value *first = position.begin() + axis;
        position.insert(position.erase(first, first + indexRank),
                        resolveWithin(inner, index[0], size));
      });
}

static Value lowerGatherElements(Builder &b, qnn::GatherElementsOp op,
                                 ValueRange operands) {
  Size size = getSizes(operands[0])[op.getAxis()];
  checkIndices(b, op, operands[1], size);
  return buildGather(
      b, op, operands[0], operands[1],
      b.getMultiDimIdentityMap(op.getType().getRank()),
      [&](Builder &inner, SmallVector<Value> &position, ValueRange index) {
        position[op.getAxis()] = resolveWithin(inner, index[0], size);
      });
}

static Value lowerGatherNd(Builder &b, qnn::GatherNdOp op,
                           ValueRange operands) {
  Sizes tuples = getSizes(operands[1]);
  Sizes sizes = getSizes(operands[0])
                    .view()
                    .slice(op.getBatchDims(), tuples.back().get());
  SmallVector<Value> columns = checkTuples(b, op, operands[1], sizes);
  size_t outer = tuples.size() - 1;
  AffineMap map = b.getMultiDimIdentityMap(op.getType().getRank())
                      .getSliceMap(0, outer)
                      .insertResult(b.getAffineConstantExpr(0), outer);
  return buildGather(
      b, op, operands[0], columns, map,
      [&](Builder &inner, SmallVector<Value> &position, ValueRange tuple) {
        Value *next = position.erase(position.begin() + op.getBatchDims(),
                                     position.begin() + outer);
        for (auto [index, size] : llvm::zip(tuple, sizes))
          next = position.insert(next, resolveWithin(inner, index, size)) + 1;
      });
}

void populateGatherPatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerGather, lowerGatherElements,
               lowerGatherNd);
}

} // namespace qopt::lower
