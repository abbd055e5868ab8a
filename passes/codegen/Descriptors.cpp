#include "passes/codegen/Descriptors.h"

#include <cmath>

using namespace mlir;

namespace qopt {

static runtime::DataType getDataType(ShapedType type, bool isUnsigned) {
  if (type.getElementType().isF32())
    return runtime::DataType::F32;
  if (type.getElementType().isInteger(32))
    return runtime::DataType::S32;
  return isUnsigned ? runtime::DataType::U8 : runtime::DataType::S8;
}

runtime::ConvDescriptor describe(kernel::ConvOp op) {
  ShapedType input = op.getInput().getType(), output = op.getInit().getType();
  size_t rank = op.getStrides().size();
  runtime::ConvDescriptor conv{};
  conv.spatialRank = static_cast<int64_t>(rank);
  conv.groups = op.getGroupsAttr().getInt();
  llvm::copy(input.getShape(), conv.inputShape);
  llvm::copy(op.getWeights().getShapedType().getShape(), conv.weightsShape);
  llvm::copy(output.getShape(), conv.outputShape);
  llvm::copy(op.getStrides(), conv.strides);
  llvm::copy(op.getDilations(), conv.dilations);
  llvm::copy(op.getPads().take_front(rank), conv.padsBefore);
  llvm::copy(op.getPads().take_back(rank), conv.padsAfter);
  conv.inputType = getDataType(input, /*isUnsigned=*/true);
  conv.sumType = getDataType(output, op.getSumUnsigned());
  conv.outputType = getDataType(output, op.getResultUnsigned());
  conv.hasSum = op.readsInit();
  conv.inputZeroPoint = op.getInputZeroPoint();
  conv.sumZeroPoint = op.getSumZeroPoint();
  conv.outputZeroPoint = op.getZeroPoint();
  conv.sumScale = op.getSumScale().value_or(APFloat(0.0F)).convertToFloat();
  conv.min = op.getMin().value_or(APFloat(-INFINITY)).convertToFloat();
  conv.max = op.getMax().value_or(APFloat(INFINITY)).convertToFloat();
  return conv;
}

runtime::ConvExtension describeExtension(kernel::ConvOp op) {
  auto getOr = [](std::optional<APFloat> value, float otherwise) {
    return value ? value->convertToFloat() : otherwise;
  };
  // The two enums number their cases alike.
  return {op.getActivation()
              ? static_cast<runtime::Activation>(*op.getActivation())
              : runtime::Activation::None,
          getOr(op.getAlpha(), 0), getOr(op.getBeta(), 0),
          getOr(op.getActivationScale(), 1),
          static_cast<int64_t>(op.getExtras().size())};
}

runtime::MatMulDescriptor describe(kernel::MatMulOp op) {
  ArrayRef<int64_t> lhs = op.getLhs().getType().getShape();
  ShapedType output = op.getInit().getType();
  return {lhs[0],
          lhs[1],
          lhs[2],
          output.getDimSize(2),
          getDataType(output, /*isUnsigned=*/false),
          op.getLhsZeroPoint(),
          op.getRhsZeroPoint(),
          0};
}

} // namespace qopt
