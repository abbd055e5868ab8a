// What an operator's row uses to read its node and build qnn ops.

#ifndef QOPT_LIB_ONNX_NODEIMPORTER_H
#define QOPT_LIB_ONNX_NODEIMPORTER_H

#include "dialects/qnn/Builders.h"
#include "lib/onnx/Graph.h"

namespace qopt::importer {

using qnn::Shape;

inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return qnn::getTensorType(value).getShape();
}
inline int64_t getRank(mlir::Value value) {
  return qnn::getTensorType(value).getRank();
}

/// The first error sticks: after it, every method that builds returns null, so
/// calls can be chained. A row checks `hasFailed` before it looks at a result.
class NodeImporter {
public:
  NodeImporter(const Node &node, llvm::ArrayRef<mlir::Value> inputs,
               mlir::OpBuilder &builder);

  /// Records `cause`, which continues "node 'x' (Conv) ". Returns null.
  mlir::Value fail(const llvm::Twine &cause);
  bool hasFailed() const { return !error.empty(); }
  const std::string &getError() const { return error; }

  /// Null if omitted. The checker has seen to the required ones.
  mlir::Value getInput(size_t index) const {
    return index < inputs.size() ? inputs[index] : nullptr;
  }
  /// All of them, failing if one is omitted.
  llvm::ArrayRef<mlir::Value> getVariadicInputs();
  /// The entries of an input that must be constant; nothing if it is omitted.
  std::optional<Shape> getConstantInput(size_t index, llvm::StringRef name);

  mlir::Attribute getAttribute(llvm::StringRef name) const {
    return node.attributes.get(name);
  }
  int64_t getInt(llvm::StringRef name, int64_t fallback) const;
  float getFloat(llvm::StringRef name, float fallback) const;
  llvm::StringRef getString(llvm::StringRef name,
                            llvm::StringRef fallback) const;
  std::optional<Shape> getInts(llvm::StringRef name) const;

  /// Counts a negative axis from the end. Fails if it is out of range.
  int64_t resolveAxis(int64_t axis, int64_t rank);
  /// Fails on a repeated axis too.
  Shape resolveAxes(llvm::ArrayRef<int64_t> axes, int64_t rank);

  /// Like `qnn::create`, then verifies the op and tries to fold it.
  template <typename Op, typename... Args>
  mlir::Value create(mlir::Value first, Args &&...args) {
    return hasFailed() ? nullptr
                       : finish(qnn::create<Op>(builder, loc, first,
                                                std::forward<Args>(args)...));
  }
  mlir::Value createConstant(mlir::ElementsAttr elements);
  /// A vector of int64.
  mlir::Value createIntegers(llvm::ArrayRef<int64_t> values);
  mlir::Value createCast(mlir::Value input, mlir::Type elementType);
  mlir::Value createConcat(mlir::ValueRange values, int64_t axis);
  mlir::Value createShapeOf(mlir::Value input);
  /// At most one dimension of `shape` is dynamic.
  mlir::Value createReshape(mlir::Value input, llvm::ArrayRef<int64_t> shape);
  /// Reshapes so that axis `i` is the product of the input's axes `groups[i]`,
  /// however many of them are dynamic.
  mlir::Value createRegrouped(mlir::Value input, llvm::ArrayRef<Shape> groups);
  mlir::Value createSqueeze(mlir::Value input, llvm::ArrayRef<int64_t> axes);
  mlir::Value createUnsqueeze(mlir::Value input, llvm::ArrayRef<int64_t> axes);

  const Node &node;
  mlir::OpBuilder &builder;
  /// The outputs after the first, for a row that has several.
  llvm::SmallVector<mlir::Value> furtherOutputs;

private:
  mlir::Value finish(mlir::Value result);

  llvm::ArrayRef<mlir::Value> inputs;
  mlir::Location loc;
  std::string error;
  mlir::ScopedDiagnosticHandler dialectErrors;
};

/// The value of a constant that has one element, if a double holds it exactly.
std::optional<double> getScalar(mlir::Value value);

/// One row of an operator table. `import` returns the node's first output.
struct Operator {
  llvm::StringLiteral opType;
  mlir::Value (*import)(NodeImporter &);
};

llvm::ArrayRef<Operator> getElementwiseOperators();
llvm::ArrayRef<Operator> getLayerOperators();
llvm::ArrayRef<Operator> getMovementOperators();

} // namespace qopt::importer

#endif // QOPT_LIB_ONNX_NODEIMPORTER_H
