#include "passes/lower/Reductions.h"

#include "dialects/qnn/Scalars.h"
#include "passes/lower/FixedPointBuilders.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;

Value reduce(Builder &b, ValueRange inputs, ArrayRef<int64_t> axes, Value start,
             ScalarBody combine) {
  Sizes shape = getSizes(inputs[0]);
  SmallVector<AffineMap> maps;
  for (Value input : inputs)
    maps.push_back(getBroadcastMap(getTensorType(input), shape));
  llvm::SmallBitVector dropped(shape.size());
  Sizes kept, reduced = shape;
  for (int64_t axis : axes) {
    dropped.set(axis);
    reduced[axis] = 1;
  }
  for (size_t axis : llvm::seq(shape.size()))
    if (!dropped[axis])
      kept.push_back(shape[axis]);
  maps.push_back(b.getMultiDimIdentityMap(shape.size()).dropResults(dropped));
  Value result = buildFilled(b, kept, start);
  if (!kernel::isEmpty(inputs[0]))
    result = buildGeneric(b, inputs, result, maps, combine);
  return buildReshape(b, result, reduced);
}

Value addUp(Builder &b, Value term, Value sum) {
  if (!term.getType().isF32())
    return qnn::buildAdd(b, term, sum);
  return arith::AddFOp::create(b, term, sum, arith::FastMathFlags::reassoc);
}

Value buildSum(Builder &b, Value input, ArrayRef<int64_t> axes) {
  return reduce(b, input, axes, qnn::buildStoredConstant(b, input.getType(), 0),
                [](Builder &inner, ValueRange args) {
                  return addUp(inner, args[0], args[1]);
                });
}

Size countAlong(Value input, ArrayRef<int64_t> axes) {
  return multiplyAll(getSizes(input).permute(axes));
}

Value buildCount(Builder &b, Type type, Value input, ArrayRef<int64_t> axes) {
  Size count = countAlong(input, axes);
  if (!count.isFixed())
    return buildFromSize(b, count, type);
  return qnn::buildStoredConstant(b, type, static_cast<double>(count.get()));
}

static Value buildIntegerMean(Builder &b, Type type, Value input,
                              ArrayRef<int64_t> axes) {
  Value sum = reduce(
      b, input, axes, buildI32(b, 0), [&](Builder &inner, ValueRange args) {
        return addUp(inner, buildWidened(inner, args[0], qnn::isUnsigned(type)),
                     args[1]);
      });
  return buildElementwise(
      b, getSizes(sum), qnn::getStorageType(type),
      {sum, buildCount(b, b.getI32Type(), input, axes)},
      [&](Builder &inner, ValueRange args) {
        return buildSaturated(
            inner, qnn::buildRoundedQuotient(inner, args[0], args[1]), type);
      });
}

Value buildMean(Builder &b, Type type, Value input, ArrayRef<int64_t> axes) {
  if (qnn::isQuantized(type))
    return buildIntegerMean(b, type, input, axes);
  Value sum = buildSum(b, input, axes);
  return buildElementwise(b, getSizes(sum), b.getF32Type(),
                          {sum, buildCount(b, b.getF32Type(), input, axes)},
                          [](Builder &inner, ValueRange args) {
                            return arith::DivFOp::create(inner, args[0],
                                                         args[1]);
                          });
}

Value buildLargest(Builder &b, Type type, Value input, ArrayRef<int64_t> axes) {
  return reduce(b, input, axes, qnn::buildStoredConstant(b, type, -INFINITY),
                [&](Builder &inner, ValueRange args) {
                  return qnn::buildMax(inner, type, args[0], args[1]);
                });
}

} // namespace qopt::lower
