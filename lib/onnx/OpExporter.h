// What an operator's row uses to write the ONNX nodes for a qnn op.

#ifndef QOPT_LIB_ONNX_OPEXPORTER_H
#define QOPT_LIB_ONNX_OPEXPORTER_H

#include "lib/onnx/GraphBuilder.h"

namespace qopt::onnxio {

using Name = GraphBuilder::Name;

/// A quantized op is its float operator on real views, which is the form that
/// runtimes fuse.
class OpExporter {
public:
  OpExporter(GraphBuilder &g, mlir::Operation *op, llvm::StringRef opType)
      : g(g), op(op), opType(opType) {}

  /// These set an attribute of the next node.
  OpExporter &set(llvm::StringRef name, int64_t value) {
    return set(name, g.attrs.getI64IntegerAttr(value));
  }
  OpExporter &set(llvm::StringRef name, llvm::StringRef value) {
    return set(name, g.attrs.getStringAttr(value));
  }
  OpExporter &set(llvm::StringRef name, const qnn::Shape &values) {
    return set(name, g.attrs.getDenseI64ArrayAttr(values));
  }
  OpExporter &set(llvm::StringRef name, mlir::Attribute value) {
    attributes.set(name, value);
    return *this;
  }
  /// Adds a node with the attributes that were set, and returns its output.
  Name add(llvm::StringRef type, llvm::ArrayRef<Name> inputs) {
    return g.addNode(type, inputs, std::exchange(attributes, {}));
  }
  /// The same, on the op's own operands.
  Name add(llvm::StringRef type);
  /// The same, with an output for each of the op's results. Returns the first.
  Name addWithResults(llvm::StringRef type);
  /// Gives the last node an output for each result after the first.
  void addFurtherResults();
  /// The row's operator, with the op's operands and float attributes.
  Name addTwin();

  /// The real view of the first operand.
  Name getInput();
  /// What was rounded to give `value`, if only this op reads it. An op that
  /// selects values gives the same result on that, and then fuses with its
  /// source.
  Name getUnrounded(mlir::Value value);
  /// The real value of one of the op's attributes.
  Name addStoredValue(const llvm::APFloat &stored);

  GraphBuilder &g;
  mlir::Operation *op;
  /// That of the row.
  llvm::StringRef opType;
  /// The real views of the results after the first.
  llvm::SmallVector<Name> furtherResults;
  /// After an error in one of its graphs.
  bool hasFailed = false;

private:
  mlir::NamedAttrList attributes;
};

/// Reads the shape from a thin slice. OpenVINO moves a plain Shape up to the
/// layer before it, and then gives that layer's channels all the same bias.
Name addShape(GraphBuilder &g, mlir::Value value);

/// Whether `value` holds rows of an int8 table, which only casts to f32 read.
bool isCastRows(mlir::Value value);

/// Adds the nodes for its ops.
mlir::LogicalResult exportScope(GraphBuilder &g, const qnn::Scope &scope);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_OPEXPORTER_H
