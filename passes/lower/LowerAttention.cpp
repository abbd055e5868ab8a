// Lowers attention to its kernel.

#include "dialects/kernel/KernelOps.h"
#include "passes/lower/Lowering.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;
using qnn::QuantParams;

/// With the rank of the scores, and booleans as bytes.
static Value prepareMask(Builder &b, Value mask, int64_t rank) {
  Sizes shape = getSizes(mask);
  if (getTensorType(mask).getElementType().isInteger(1))
    mask = buildElementwise(
        b, shape, b.getI8Type(), mask, [](Builder &inner, ValueRange args) {
          return arith::ExtUIOp::create(inner, inner.getI8Type(), args[0]);
        });
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return buildReshape(b, mask, shape);
}

static Value lowerAttention(Builder &b, qnn::AttentionOp op,
                            ValueRange operands) {
  Sizes shape = getSizes(op);
  SmallVector<float> scales;
  SmallVector<int32_t> zeroPoints;
  SmallVector<bool> areUnsigned;
  for (Type type : op.getOperands().take_front(3).getTypes()) {
    QuantParams params = qnn::isQuantized(type)
                             ? QuantParams::of(type)
                             : QuantParams::perTensor(8, true, 1);
    scales.push_back(static_cast<float>(params.getScale()));
    zeroPoints.push_back(static_cast<int32_t>(params.getZeroPoint()));
    areUnsigned.push_back(!params.isSigned);
  }
  auto masks = llvm::map_to_vector(operands.drop_front(3), [&](Value mask) {
    return prepareMask(b, mask, op.getType().getRank());
  });
  auto kernel = kernel::AttentionOp::create(
      b, op.getType(), operands[0], operands[1], operands[2], masks,
      /*extras=*/ValueRange(), buildEmpty(b, shape, b.getF32Type()),
      APFloat(op.getScale().convertToFloat() * (scales[0] * scales[1])),
      APFloat(op.getHiddenScore()), APFloat(scales[2]), zeroPoints, areUnsigned,
      /*levels=*/nullptr, /*axes=*/nullptr, op.getSafe());
  if (std::optional<Type> weights = op.getWeightsType())
    kernel.setLevels(
        APFloat(static_cast<float>(1 / QuantParams::of(*weights).getScale())));
  return kernel.getResult();
}

void populateAttentionPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerAttention);
}

} // namespace qopt::lower
