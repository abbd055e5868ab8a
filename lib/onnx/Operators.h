// The ONNX operators that qopt knows, one row each.

#ifndef QOPT_LIB_ONNX_OPERATORS_H
#define QOPT_LIB_ONNX_OPERATORS_H

#include "lib/onnx/NodeImporter.h"

namespace qopt::onnxio {

using Rule = qnn::QuantizationRule;

struct Operator {
  /// With its domain in front, unless that is the standard one.
  llvm::StringRef opType;
  /// Returns the node's first output.
  mlir::Value (*import)(NodeImporter &);
  /// For the manual: the rule of the op that it becomes, and what is refused.
  Rule rule = Rule::StaysFloat;
  llvm::StringRef limits = "";
  /// The qnn op that has the same operands and float attributes, if any.
  llvm::StringRef twin = "";
};

mlir::Value importTwin(NodeImporter &node, mlir::OperationName name,
                       bool givesBool);

/// The row of an operator that is `Op` by another name. It exports `Op` too.
template <typename Op, bool GivesBool = false>
Operator twin(llvm::StringRef opType) {
  auto import = [](NodeImporter &node) {
    return importTwin(node, {Op::getOperationName(), node.builder.getContext()},
                      GivesBool);
  };
  return {opType, import, Op::getQuantizationRule(), "",
          Op::getOperationName()};
}

llvm::ArrayRef<Operator> getElementwiseOperators();
llvm::ArrayRef<Operator> getLayerOperators();
llvm::ArrayRef<Operator> getMovementOperators();
llvm::ArrayRef<Operator> getQuantizedOperators();
llvm::ArrayRef<Operator> getReductionOperators();
llvm::ArrayRef<Operator> getResamplingOperators();

/// These return null if there is no such row.
const Operator *findOperator(llvm::StringRef opType);
const Operator *findTwin(mlir::OperationName name);

/// Imports `node` as a standard operator, with its attributes but other inputs.
mlir::Value importAs(NodeImporter &node, llvm::StringRef opType,
                     llvm::ArrayRef<mlir::Value> inputs);

/// A convolution with the window attributes of `node`.
mlir::Value createConv(NodeImporter &node, mlir::Value input,
                       mlir::Value weights, mlir::Value bias, int64_t groups);

/// One image of one channel, as large as `image`.
mlir::Value createPlaneOfOnes(NodeImporter &node, mlir::Value image);

/// An attribute with `fallback.size()` entries from `least` to 2^31.
Shape readWindowList(NodeImporter &node, llvm::StringRef name,
                     const Shape &fallback, int64_t least);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_OPERATORS_H
