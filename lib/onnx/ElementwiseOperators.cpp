// ONNX operators that map each element on its own.

#include "lib/onnx/NodeImporter.h"

#include <cmath>

using namespace mlir;

namespace qopt::importer {

template <typename Op>
static Value importUnary(NodeImporter &node) {
  return node.create<Op>(node.getInput(0));
}

/// Combines any number of inputs, from the left.
template <typename Op>
static Value importArithmetic(NodeImporter &node) {
  Value result = node.getInput(0);
  for (Value input : node.getVariadicInputs().drop_front())
    result = node.create<Op>(result, input);
  return result;
}

static Value importClip(NodeImporter &node) {
  Value result = node.getInput(0);
  Value min = node.getInput(1), max = node.getInput(2);
  std::optional<double> low = min ? getScalar(min) : -HUGE_VAL;
  std::optional<double> high = max ? getScalar(max) : HUGE_VAL;
  if (!min && !max)
    return result;
  if (low && high && qnn::getTensorType(result).getElementType().isF32())
    return node.create<qnn::ClipOp>(result, APFloat(*low), APFloat(*high));
  if (min)
    result = node.create<qnn::MaxOp>(result, node.createReshape(min, {}));
  if (max)
    result = node.create<qnn::MinOp>(result, node.createReshape(max, {}));
  return result;
}

static Value importCast(NodeImporter &node) {
  int64_t dataType = node.getInt("to", 0);
  Type type = getElementType(dataType, node.builder.getContext());
  if (!type)
    return node.fail("casts to the unsupported type " +
                     getDataTypeName(dataType));
  // Floats are held as f32, but a cast to float16 still rounds.
  Type f32 = node.builder.getF32Type();
  Value result = node.createCast(node.getInput(0), type.isF64() ? f32 : type);
  return type.isF16() ? node.createCast(result, f32) : result;
}

static Value importIdentity(NodeImporter &node) { return node.getInput(0); }

static Value importDropout(NodeImporter &node) {
  if (Value training = node.getInput(2); training && getScalar(training) != 0.0)
    return node.fail("needs 'training_mode' to be the constant false");
  return node.getInput(0);
}

ArrayRef<Operator> getElementwiseOperators() {
  static constexpr Operator operators[] = {
      {"Add", importArithmetic<qnn::AddOp>},
      {"Cast", importCast},
      {"Clip", importClip},
      {"Div", importArithmetic<qnn::DivOp>},
      {"Dropout", importDropout},
      {"Exp", importUnary<qnn::ExpOp>},
      {"Identity", importIdentity},
      {"Max", importArithmetic<qnn::MaxOp>},
      {"Min", importArithmetic<qnn::MinOp>},
      {"Mul", importArithmetic<qnn::MulOp>},
      {"Relu", importUnary<qnn::ReluOp>},
      {"Sigmoid", importUnary<qnn::SigmoidOp>},
      {"Sqrt", importUnary<qnn::SqrtOp>},
      {"Sub", importArithmetic<qnn::SubOp>},
      {"Sum", importArithmetic<qnn::AddOp>},
      {"Tanh", importUnary<qnn::TanhOp>},
  };
  return operators;
}

} // namespace qopt::importer
