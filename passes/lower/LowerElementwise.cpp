// Lowers elementwise ops, changes of representation and batch norm.

#include "dialects/kernel/KernelOps.h"
#include "passes/lower/Lowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;

namespace qopt::lower {

using qnn::QuantParams;

static Value lowerElementwise(Builder &b, qnn::ElementwiseOpInterface op,
                              ValueRange operands) {
  return buildLike(b, op, operands, [&](Builder &inner, ValueRange args) {
    return op.buildScalar(inner, args);
  });
}

static Value buildScales(Builder &b, RankedTensorType type) {
  QuantParams params = QuantParams::of(type);
  return buildChannelParameter<float>(b, params.scales, params.axis,
                                      type.getRank());
}

static Value buildZeroPoints(Builder &b, RankedTensorType type) {
  QuantParams params = QuantParams::of(type);
  return buildChannelParameter<int32_t>(b, params.zeroPoints, params.axis,
                                        type.getRank());
}

static Value lowerQuantize(Builder &b, qnn::QuantizeOp op,
                           ValueRange operands) {
  RankedTensorType type = op.getType();
  QuantParams params = QuantParams::of(type);
  return buildLike(
      b, op, {operands[0], buildScales(b, type), buildZeroPoints(b, type)},
      [&](Builder &inner, ValueRange args) -> Value {
        return kernel::QuantizeOp::create(inner, qnn::getStorageType(type),
                                          args[0], args[1], args[2], params.min,
                                          params.max);
      });
}

static Value lowerDequantize(Builder &b, qnn::DequantizeOp op,
                             ValueRange operands) {
  RankedTensorType type = op.getInput().getType();
  return buildLike(
      b, op, {operands[0], buildZeroPoints(b, type), buildScales(b, type)},
      [&](Builder &inner, ValueRange args) -> Value {
        return kernel::DequantizeOp::create(inner, inner.getF32Type(), args[0],
                                            args[1], args[2],
                                            qnn::isUnsigned(type));
      });
}

static Value lowerRequantize(Builder &b, qnn::RequantizeOp op,
                             ValueRange operands) {
  QuantParams from = QuantParams::of(op.getInput());
  QuantParams to = QuantParams::of(op.getResult());
  SmallVector<float> multipliers;
  for (size_t channel :
       llvm::seq(std::max(from.getNumChannels(), to.getNumChannels())))
    multipliers.push_back(std::min(static_cast<float>(from.getScale(channel)) /
                                       static_cast<float>(to.getScale(channel)),
                                   FLT_MAX));
  Value multiplier = buildChannelParameter<float>(
      b, multipliers, from.axis ? from.axis : to.axis, op.getType().getRank());
  return buildLike(b, op,
                   {operands[0], buildZeroPoints(b, op.getInput().getType()),
                    multiplier, buildZeroPoints(b, op.getType())},
                   [&](Builder &inner, ValueRange args) -> Value {
                     return kernel::RequantizeOp::create(
                         inner, qnn::getStorageType(op.getType()), args[0],
                         args[1], args[2], args[3], to.min, to.max,
                         !from.isSigned);
                   });
}

static Value lowerBatchNorm(Builder &b, qnn::BatchNormOp op,
                            ValueRange operands) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  qnn::Shape aligned(shape.size() - op.getAxis(), 1);
  aligned[0] = shape[op.getAxis()];
  SmallVector<Value> inputs = {operands[0]};
  for (Value vector : operands.drop_front())
    inputs.push_back(buildReshape(b, vector, aligned));
  return buildLike(
      b, op, inputs, [&](Builder &inner, ValueRange args) -> Value {
        qnn::BatchNormOp::Adaptor element(args, op);
        Value epsilon = arith::ConstantOp::create(inner, op.getEpsilonAttr());
        Value deviation = math::SqrtOp::create(
            inner,
            arith::AddFOp::create(inner, element.getVariance(), epsilon));
        Value centred =
            arith::SubFOp::create(inner, element.getInput(), element.getMean());
        Value scaled = arith::MulFOp::create(
            inner, arith::DivFOp::create(inner, centred, deviation),
            element.getScale());
        return arith::AddFOp::create(inner, scaled, element.getBias());
      });
}

void populateElementwisePatterns(const TypeConverter &converter,
                                 RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerElementwise, lowerQuantize,
               lowerDequantize, lowerRequantize, lowerBatchNorm);
}

} // namespace qopt::lower
