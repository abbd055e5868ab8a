// The ONNX operators that qopt knows. One row gives an operator its import, its
// export and its line in the manual.

#ifndef QOPT_LIB_ONNX_OPERATORS_H
#define QOPT_LIB_ONNX_OPERATORS_H

#include "lib/onnx/NodeImporter.h"
#include "lib/onnx/OpExporter.h"

namespace qopt::onnxio {

using Rule = qnn::QuantizationRule;

struct Operator {
  /// Returns the real view of the op's first result.
  using Export = std::function<Name(OpExporter &)>;

  /// The same row, with a function for each qnn op that becomes this operator.
  template <typename... Ops>
  Operator exporting(Name (*...functions)(OpExporter &, Ops)) const {
    Operator row = *this;
    (row.addExport(functions), ...);
    return row;
  }
  template <typename Op>
  void addExport(Name (*function)(OpExporter &, Op)) {
    exports.emplace_back(Op::getOperationName(), [=](OpExporter &e) {
      return function(e, llvm::cast<Op>(e.op));
    });
  }

  /// The same row, for an operator that import takes apart. Where its ops stay
  /// as they are, export writes the operator again.
  Operator restorable() const {
    Operator row = *this;
    row.isRestorable = true;
    return row;
  }
  /// The same, for a product. Any of its first `count` inputs may be weights,
  /// which the passes transpose or split.
  Operator restorableProduct(size_t count = 2) const {
    Operator row = restorable();
    row.numWeightInputs = count;
    return row;
  }

  /// With its domain in front, unless that is the standard one.
  llvm::StringRef opType;
  /// Returns the node's first output.
  mlir::Value (*import)(NodeImporter &);
  /// For the manual: the rule of the op that it becomes, and what is refused.
  Rule rule = Rule::StaysFloat;
  llvm::StringRef limits = "";
  /// By the names of qnn ops.
  std::vector<std::pair<llvm::StringRef, Export>> exports = {};
  bool isRestorable = false;
  size_t numWeightInputs = 0;
};

mlir::Value importByName(NodeImporter &node, mlir::OperationName name,
                         bool givesBool);

/// A twin is a qnn op with the same operands and float attributes as its
/// operator.
template <typename Op, bool GivesBool = false>
mlir::Value importTwin(NodeImporter &node) {
  return importByName(node, {Op::getOperationName(), node.builder.getContext()},
                      GivesBool);
}
template <typename Op>
Name exportTwin(OpExporter &e, Op) {
  return e.addTwin();
}
template <typename Op, bool GivesBool = false>
Operator twin(llvm::StringRef opType) {
  return Operator{opType, importTwin<Op, GivesBool>, Op::getQuantizationRule()}
      .exporting(&exportTwin<Op>);
}

mlir::Value importFunctionBody(NodeImporter &node);
/// An operator that ONNX defines by simpler ones.
inline Operator expanded(llvm::StringRef opType, Rule rule = Rule::StaysFloat) {
  return Operator{opType, importFunctionBody, rule,
                  "From its ONNX function body"}
      .restorable();
}

llvm::ArrayRef<Operator> getAttentionOperators();
llvm::ArrayRef<Operator> getBlockOperators();
llvm::ArrayRef<Operator> getControlOperators();
llvm::ArrayRef<Operator> getEinsumOperators();
llvm::ArrayRef<Operator> getElementwiseOperators();
llvm::ArrayRef<Operator> getFusedOperators();
llvm::ArrayRef<Operator> getRecurrentOperators();
llvm::ArrayRef<Operator> getSelectionOperators();
llvm::ArrayRef<Operator> getSignalOperators();
llvm::ArrayRef<Operator> getLayerOperators();
llvm::ArrayRef<Operator> getMovementOperators();
llvm::ArrayRef<Operator> getQuantizedOperators();
llvm::ArrayRef<Operator> getReductionOperators();
llvm::ArrayRef<Operator> getResamplingOperators();

/// These return null if there is no such row.
const Operator *findOperator(llvm::StringRef opType);
std::pair<const Operator *, const Operator::Export *>
findExport(mlir::OperationName name);

/// Imports `node` as a standard operator, with its attributes but other inputs.
mlir::Value importAs(NodeImporter &node, llvm::StringRef opType,
                     llvm::ArrayRef<mlir::Value> inputs);

/// The same, with other attributes. Gives all its outputs, which are null after
/// an error.
llvm::SmallVector<mlir::Value>
importWith(NodeImporter &node, llvm::StringRef opType,
           llvm::ArrayRef<mlir::Value> inputs,
           llvm::ArrayRef<mlir::NamedAttribute> attributes = {},
           size_t numOutputs = 1);

/// The real product of two matrices of integers, each with its scale and its
/// zero point, which may be null.
mlir::Value createScaledProduct(NodeImporter &node,
                                std::array<mlir::Value, 3> lhs,
                                std::array<mlir::Value, 3> rhs);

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
