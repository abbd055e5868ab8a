// Creates qnn ops with inferred result shapes.

#ifndef QOPT_DIALECTS_QNN_BUILDERS_H
#define QOPT_DIALECTS_QNN_BUILDERS_H

#include "dialects/qnn/QnnOps.h"

namespace qopt::qnn {

/// Creates an `Op` from the operands and attributes that its ODS builder takes
/// after the result type. If they do not fit, reports why and returns null.
template <typename Op, typename... Args>
mlir::Value createWithElementType(mlir::OpBuilder &builder, mlir::Location loc,
                                  mlir::Type elementType, Args &&...args) {
  auto op =
      Op::create(builder, loc, mlir::RankedTensorType::get({}, elementType),
                 std::forward<Args>(args)...);
  if (mlir::succeeded(updateShape(op)))
    return op.getResult();
  op.erase();
  return nullptr;
}

/// The same, for a result with the element type of the first operand.
template <typename Op, typename... Args>
mlir::Value create(mlir::OpBuilder &builder, mlir::Location loc,
                   mlir::Value first, Args &&...args) {
  return createWithElementType<Op>(builder, loc,
                                   getTensorType(first).getElementType(), first,
                                   std::forward<Args>(args)...);
}

mlir::Value createConstant(mlir::OpBuilder &builder, mlir::Location loc,
                           mlir::ElementsAttr elements);
/// A float tensor of rank 0.
mlir::Value createScalar(mlir::OpBuilder &builder, mlir::Location loc,
                         float value);
mlir::Value createConcat(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::ValueRange inputs, int64_t axis);

/// These fold where they can, so they may return an existing value.
mlir::Value createTranspose(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value input,
                            llvm::ArrayRef<int64_t> permutation);
mlir::Value swapLastAxes(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Value input);
mlir::Value createReshape(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::Value input, llvm::ArrayRef<int64_t> shape);

/// Shapes a vector to broadcast along `axis` of a tensor of `rank`.
mlir::Value alignWithAxis(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::Value vector, int64_t axis, int64_t rank);

/// Quantizes, dequantizes or requantizes `input`, unless it has `elementType`.
mlir::Value convertElements(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value input, mlir::Type elementType);

/// Gives `result` a new type, and its users `convert` of it.
mlir::Value changeType(mlir::OpBuilder &builder, mlir::Value result,
                       mlir::Type type,
                       llvm::function_ref<mlir::Value(mlir::Value)> convert);
/// The same, for an op with one result.
mlir::Value
changeResultType(mlir::OpBuilder &builder, mlir::Operation *op, mlir::Type type,
                 llvm::function_ref<mlir::Value(mlir::Value)> convert);

/// Erases the ops that no result of `block` depends on.
void eraseDeadOps(mlir::Block &block);

/// Turns a contraction's bias into an add, which takes over the result's name.
AddOp detachBias(mlir::OpBuilder &builder, BiasOpInterface op);

/// Whether `operand` broadcasts over `target` varying along `axis` at most.
bool isChannelwise(mlir::Value operand, mlir::Value target, int64_t axis);

/// The add of a per-channel constant that alone uses a layer without bias, or
/// null.
AddOp findBiasAdd(ContractionOpInterface layer);
/// The constant operand of such an add.
mlir::Value getBiasOperand(AddOp add);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_BUILDERS_H
