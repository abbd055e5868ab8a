// What an operator's row uses to read its node and build qnn ops.

#ifndef QOPT_LIB_ONNX_NODEIMPORTER_H
#define QOPT_LIB_ONNX_NODEIMPORTER_H

#include "dialects/qnn/Builders.h"
#include "lib/onnx/GraphImporter.h"

#include "mlir/IR/TypeUtilities.h"

namespace qopt::onnxio {

using qnn::Shape;

inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return qnn::getTensorType(value).getShape();
}
inline int64_t getRank(mlir::Value value) {
  return qnn::getTensorType(value).getRank();
}

inline Shape getAxes(int64_t begin, int64_t end) {
  return llvm::to_vector(llvm::seq(begin, end));
}

/// The end of a slice that takes the rest of an axis.
constexpr int64_t kToEnd = INT64_MAX;

/// The first error sticks: after it, every method that builds returns null, so
/// calls can be chained. A row checks `hasFailed` before it looks at a result.
class NodeImporter {
public:
  NodeImporter(const Node &node, llvm::ArrayRef<mlir::Value> inputs,
               GraphImporter &graph);

  /// Records `cause`, which continues "node 'x' (Conv) ". Returns null.
  mlir::Value fail(const llvm::Twine &cause);
  void warn(const llvm::Twine &cause);
  mlir::Location getLoc() const { return loc; }
  bool hasFailed() const { return !error.empty(); }
  const std::string &getError() const { return error; }
  /// Takes over the error of a node that it stood in for.
  void adoptError(const NodeImporter &other) {
    error = hasFailed() ? error : other.error;
  }

  /// Null if omitted. The checker has seen to those that a standard operator
  /// requires.
  mlir::Value getInput(size_t index) const {
    return index < inputs.size() ? inputs[index] : nullptr;
  }
  /// The same, but a small constant that passes through conversions is given as
  /// its real values. Quantizers convert even inputs that only set a parameter.
  mlir::Value getParameter(size_t index);
  /// For an operator that the checker does not know. Fails unless all are
  /// there.
  bool hasInputs(llvm::ArrayRef<size_t> indices);
  /// Fails unless it is one of `ranks`.
  bool hasRank(size_t index, llvm::ArrayRef<int64_t> ranks);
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

  template <typename Enum>
  Enum getEnum(llvm::StringRef name, llvm::StringRef fallback) {
    llvm::StringRef text = getString(name, fallback);
    std::optional<Enum> value = qnn::symbolizeEnum<Enum>(text);
    if (!value)
      fail("has the unsupported " + name + " '" + text + "'");
    return value.value_or(Enum());
  }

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
  /// The same, for a result with another element type than `first`.
  template <typename Op, typename... Args>
  mlir::Value createAs(mlir::Type element, Args &&...args) {
    return hasFailed()
               ? nullptr
               : finish(qnn::createWithElementType<Op>(
                     builder, loc, element, std::forward<Args>(args)...));
  }
  /// The same, for an op with a result of each of `elements`. Returns the
  /// first, and makes the others the node's further outputs.
  template <typename Op, typename... Args>
  mlir::Value createWithResults(llvm::ArrayRef<mlir::Type> elements,
                                Args &&...args) {
    if (hasFailed())
      return nullptr;
    auto types =
        llvm::map_to_vector(elements, [](mlir::Type element) -> mlir::Type {
          return mlir::RankedTensorType::get({}, element);
        });
    mlir::Operation *op =
        Op::create(builder, loc, types, std::forward<Args>(args)...);
    furtherOutputs =
        llvm::to_vector_of<mlir::Value>(op->getResults().drop_front());
    return mlir::succeeded(qnn::updateShape(op)) ? finish(op->getResult(0))
                                                 : nullptr;
  }
  template <typename Op>
  mlir::Value compare(mlir::Value lhs, mlir::Value rhs) {
    return createAs<Op>(builder.getI1Type(), lhs, rhs);
  }
  mlir::Value createByName(mlir::OperationName name, mlir::ValueRange operands,
                           mlir::Type element,
                           llvm::ArrayRef<mlir::NamedAttribute> attributes);

  mlir::Value createConstant(mlir::ElementsAttr elements);
  /// Of rank 0, and f32 by default.
  mlir::Value createScalar(double value, mlir::Type element = nullptr);
  /// A vector of int64.
  mlir::Value createIntegers(llvm::ArrayRef<int64_t> values);
  /// Gives `value` itself if `addend` is null.
  mlir::Value addIfAny(mlir::Value value, mlir::Value addend);
  mlir::Value createCast(mlir::Value input, mlir::Type elementType);
  mlir::Value createConcat(mlir::ValueRange values, int64_t axis);
  mlir::Value createWhere(mlir::Value condition, mlir::Value ifTrue,
                          mlir::Value ifFalse);
  mlir::Value createTranspose(mlir::Value input,
                              llvm::ArrayRef<int64_t> permutation);
  mlir::Value createSlice(mlir::Value input, llvm::ArrayRef<int64_t> axes,
                          llvm::ArrayRef<int64_t> starts,
                          llvm::ArrayRef<int64_t> ends,
                          mlir::DenseI64ArrayAttr steps = nullptr);

  /// The real values of plain integers.
  mlir::Value createDequantize(mlir::Value stored,
                               const qnn::QuantParams &params);
  /// The plain integers of a quantized tensor.
  mlir::Value createStored(mlir::Value quantized);

  /// Makes a run fail unless the scalar `condition` holds. `cause` continues as
  /// that of `fail` does.
  mlir::Value createRequire(mlir::Value input, mlir::Value condition,
                            const llvm::Twine &cause);
  /// Names a tensor within the node, for tables and reports.
  mlir::Value namePart(mlir::Value value, const llvm::Twine &part);
  /// Makes all but the first the further outputs, and returns that.
  mlir::Value returnAll(llvm::ArrayRef<mlir::Value> outputs);

  mlir::Value createShapeOf(mlir::Value input);
  /// One dimension, as a vector of one int64.
  mlir::Value createSize(mlir::Value input, int64_t axis);
  /// Zeros, in the shape of the concatenation of `sizes`.
  mlir::Value createZeros(mlir::ValueRange sizes);
  /// 0, 1, ... up to but without such a `size`.
  mlir::Value createIota(mlir::Value size);

  /// At most one dimension of `shape` is dynamic.
  mlir::Value createReshape(mlir::Value input, llvm::ArrayRef<int64_t> shape);
  /// Reshapes to the concatenation of `sizes`, of which one may be -1.
  mlir::Value createReshapeTo(mlir::Value input, mlir::ValueRange sizes);
  /// Reshapes one axis to `parts`. A dynamic part takes the rest.
  mlir::Value createSplitAxis(mlir::Value input, int64_t axis,
                              llvm::ArrayRef<int64_t> parts);
  /// Reshapes so that axis `i` is the product of the input's axes `groups[i]`,
  /// however many of them are dynamic.
  mlir::Value createRegrouped(mlir::Value input, llvm::ArrayRef<Shape> groups);
  mlir::Value createSqueeze(mlir::Value input, llvm::ArrayRef<int64_t> axes);
  mlir::Value createUnsqueeze(mlir::Value input, llvm::ArrayRef<int64_t> axes);

  const Node &node;
  GraphImporter &graph;
  /// That of the file, before any conversion.
  int64_t opset;
  llvm::ArrayRef<mlir::Value> inputs;
  mlir::OpBuilder &builder;
  /// The outputs after the first, for a row that has several. Null for one
  /// that is not supported.
  llvm::SmallVector<mlir::Value> furtherOutputs;
  /// Export is to write its ops, since some runtime gets the node wrong.
  bool staysApart = false;

private:
  mlir::Value finish(mlir::Value result);

  mlir::Location loc;
  std::string error;
  mlir::ScopedDiagnosticHandler dialectErrors;
};

/// The value of a constant that has one element, if a double holds it exactly.
std::optional<double> getScalar(mlir::Value value);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_NODEIMPORTER_H
