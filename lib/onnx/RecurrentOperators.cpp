// ONNX's recurrent layers. Each direction is a dense layer and a
// `qnn.recurrent`.

#include "dialects/qnn/Cells.h"
#include "lib/onnx/Operators.h"

using namespace mlir;

namespace qopt::onnxio {

namespace {
class RecurrentImporter {
public:
  RecurrentImporter(NodeImporter &node, const qnn::Cell &cell)
      : node(node), cell(cell) {}

  Value import() {
    if (!check())
      return nullptr;
    readActivations();
    Value input = toTimeMajor(node.getInput(0));
    SmallVector<SmallVector<Value>> parts(1 + cell.states);
    for (int64_t i : llvm::seq(numDirections)) {
      Value all = importDirection(input, i);
      parts[0].push_back(
          node.createUnsqueeze(node.createSlice(all, 0, 0, -cell.states), 1));
      for (int64_t state : llvm::seq(cell.states)) {
        int64_t place = state - cell.states;
        parts[1 + state].push_back(
            node.createSlice(all, 0, place, place == -1 ? kToEnd : place + 1));
      }
    }
    SmallVector<Value> outputs = {node.createConcat(parts[0], 1)};
    if (isBatchFirst)
      outputs[0] = node.createTranspose(outputs[0], {2, 0, 1, 3});
    for (const SmallVector<Value> &states : llvm::drop_begin(parts))
      outputs.push_back(toTimeMajor(node.createConcat(states, 0)));
    return node.returnAll(outputs);
  }

private:
  enum Input : uint8_t { X, W, R, Bias, Lengths, Hidden, Memory, Peepholes };

  bool check() {
    if (!llvm::is_contained({"forward", "reverse", "bidirectional"}, direction))
      node.fail("has the unknown direction '" + direction + "'");
    for (Input input : {X, W, R, Hidden, Memory})
      node.hasRank(input, 3);
    if (!node.hasRank(Bias, 2) || !node.hasRank(Lengths, 1) ||
        !node.hasRank(Peepholes, 2))
      return false;
    ArrayRef<int64_t> shape = getShape(node.getInput(R));
    hidden = shape[2];
    if (qnn::dependsOnData(node.getInput(R)))
      node.fail("needs constant recurrent weights");
    else if (shape[0] != numDirections ||
             qnn::findCell(shape.drop_front()) != &cell ||
             node.getInt("hidden_size", hidden) != hidden)
      node.fail("cannot have recurrent weights of shape " +
                qnn::formatShape(shape));
    for (Input input : {W, Bias, Peepholes})
      if (node.getInput(input) &&
          !qnn::mergeDims(getShape(node.getInput(input))[0], numDirections))
        node.fail("needs weights for each direction");
    return !node.hasFailed();
  }

  /// Only the functions that take an alpha or a beta have one in the lists.
  void readActivations() {
    SmallVector<StringRef> names = {"Sigmoid", "Tanh", "Tanh"};
    names = llvm::to_vector(cell.gates > 1
                                ? ArrayRef(names).take_front(cell.activations)
                                : ArrayRef(names).take_back());
    if (auto given =
            dyn_cast_if_present<ArrayAttr>(node.getAttribute("activations")))
      names = llvm::to_vector(given.getAsValueRange<StringAttr>());
    if (static_cast<int64_t>(names.size()) < cell.activations) {
      node.fail("has too few activations");
      return;
    }
    auto readList = [&](StringRef name) {
      auto list =
          dyn_cast_if_present<DenseF32ArrayAttr>(node.getAttribute(name));
      return list ? list.asArrayRef() : ArrayRef<float>();
    };
    auto take = [](ArrayRef<float> &list, bool isTaken, float fallback) {
      return isTaken && !list.empty() ? list.consume_front() : fallback;
    };
    ArrayRef<float> givenAlphas = readList("activation_alpha"),
                    givenBetas = readList("activation_beta");
    for (int64_t i : llvm::seq(numDirections * cell.activations)) {
      const qnn::GateFunction *function =
          qnn::findGateFunction(names[i % names.size()]);
      if (!function) {
        node.fail("has the unknown activation '" + names[i % names.size()] +
                  "'");
        return;
      }
      activations.push_back(function->name);
      alphas.push_back(take(givenAlphas, function->numParameters > 0,
                            function->defaultAlpha));
      betas.push_back(
          take(givenBetas, function->numParameters > 1, function->defaultBeta));
    }
  }

  Value toTimeMajor(Value tensor) {
    return isBatchFirst ? node.createTranspose(tensor, {1, 0, 2}) : tensor;
  }

  /// Null if the input is omitted.
  Value takeDirection(Input input, int64_t index) {
    return node.getInput(input)
               ? node.createSqueeze(node.createSlice(node.getInput(input), 0,
                                                     index, index + 1),
                                    0)
               : nullptr;
  }

  Value readInitial(Value input, int64_t index) {
    SmallVector<Value> states;
    for (int64_t i : llvm::seq(cell.states)) {
      Value given = node.getInput(Hidden + i);
      states.push_back(
          given ? node.createSlice(toTimeMajor(given), 0, index, index + 1)
                : node.createZeros({node.createIntegers(1),
                                    node.createSize(input, 1),
                                    node.createIntegers(hidden)}));
    }
    return node.createConcat(states, 0);
  }

  Value readLengths(Value input) {
    Value lengths = node.getInput(Lengths);
    if (!lengths)
      return nullptr;
    Value wide = node.createCast(lengths, node.builder.getI64Type());
    Value isValid = node.create<qnn::AndOp>(
        node.compare<qnn::LessEqualOp>(
            node.create<qnn::ReduceMaxOp>(wide, Shape{0}),
            node.createSize(input, 0)),
        node.compare<qnn::LessEqualOp>(
            node.createIntegers(0),
            node.create<qnn::ReduceMinOp>(wide, Shape{0})));
    return node.createRequire(lengths, node.createReshape(isValid, {}),
                              "got a sequence length outside its input");
  }

  Value importDirection(Value input, int64_t index) {
    int64_t width = cell.gates * hidden;
    Value diagonal = takeDirection(Peepholes, index);
    bool resetsLast = node.getInt("linear_before_reset", 0) != 0;
    Value bias = takeDirection(Bias, index);
    if (bias) {
      Value second = node.createSlice(bias, 0, width, kToEnd);
      if (resetsLast) {
        diagonal = node.createSlice(second, 0, 2 * hidden, kToEnd);
        second =
            node.create<qnn::PadOp>(node.createSlice(second, 0, 0, 2 * hidden),
                                    Shape{0}, Shape{hidden}, APFloat(0.0));
      }
      bias =
          node.create<qnn::AddOp>(node.createSlice(bias, 0, 0, width), second);
    } else if (resetsLast) {
      diagonal = node.createZeros(node.createIntegers(hidden));
    }
    bool isReverse = index == 1 || direction == "reverse";
    Value gates = node.namePart(
        node.create<qnn::DenseOp>(input, takeDirection(W, index), bias),
        isReverse ? "reverse" : "forward");
    Value weights = takeDirection(R, index),
          initial = readInitial(input, index);
    Value lengths = readLengths(input);
    if (node.hasFailed())
      return nullptr;
    auto own = [&](const auto &list) {
      return ArrayRef(list).slice(index * cell.activations, cell.activations);
    };
    return node.create<qnn::RecurrentOp>(
        gates, weights, initial, lengths, diagonal,
        node.builder.getStrArrayAttr(own(activations)), own(alphas), own(betas),
        dyn_cast_if_present<FloatAttr>(node.getAttribute("clip")),
        node.getInt("input_forget", 0) != 0, isReverse);
  }

  NodeImporter &node;
  const qnn::Cell &cell;
  StringRef direction = node.getString("direction", "forward");
  int64_t numDirections = direction == "bidirectional" ? 2 : 1, hidden = 0;
  bool isBatchFirst = node.getInt("layout", 0) != 0;
  SmallVector<StringRef> activations;
  SmallVector<float> alphas, betas;
};
} // namespace

template <const qnn::Cell &Cell>
static Value importRecurrent(NodeImporter &node) {
  return RecurrentImporter(node, Cell).import();
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

/// The input, the weights and the bias that give the gates. If no single layer
/// computes those, they are the input themselves.
static std::array<Name, 3> exportGateLayer(OpExporter &e, qnn::RecurrentOp op) {
  int64_t width = op.getWeights().getType().getDimSize(0);
  Value gates = op.getGates();
  if (auto dequantize = gates.getDefiningOp<qnn::DequantizeOp>())
    gates = dequantize.getInput();
  auto dense = gates.getDefiningOp<qnn::DenseOp>();
  Name zeros = e.add("ConstantOfShape", e.g.addIntegers(width));
  if (dense &&
      (!qnn::isQuantized(gates.getType()) || qnn::returnsAccumulator(dense)))
    return {e.g.getReal(dense.getInput()), e.g.getReal(dense.getWeights()),
            dense.getBias() ? e.g.getReal(dense.getBias()) : zeros};
  return {e.getInput(),
          e.add("EyeLike",
                e.add("ConstantOfShape", e.g.addIntegers({width, width}))),
          zeros};
}

static void setActivations(OpExporter &e, qnn::RecurrentOp op) {
  SmallVector<float> alphas, betas;
  for (auto [name, alpha, beta] :
       llvm::zip(op.getActivations().getAsValueRange<StringAttr>(),
                 op.getAlphas(), op.getBetas())) {
    int count = qnn::findGateFunction(name)->numParameters;
    alphas.append(count > 0, alpha);
    betas.append(count > 1, beta);
  }
  e.set("activations", op.getActivations());
  if (!alphas.empty())
    e.set("activation_alpha", e.g.attrs.getDenseF32ArrayAttr(alphas));
  if (!betas.empty())
    e.set("activation_beta", e.g.attrs.getDenseF32ArrayAttr(betas));
  if (op.getClip())
    e.set("clip", op.getClipAttr());
}

static Name exportRecurrent(OpExporter &e, qnn::RecurrentOp op) {
  const qnn::Cell &cell = *qnn::findCell(op.getWeights().getType().getShape());
  int64_t hidden = op.getWeights().getType().getDimSize(1);
  Name first = e.g.addIntegers(int64_t{0});
  auto addAxis = [&](const Name &name) {
    return e.add("Unsqueeze", {name, first});
  };
  bool resetsLast = &cell == &qnn::kGru && op.getDiagonal();
  auto [input, weights, bias] = exportGateLayer(e, op);
  SmallVector<Name> biases = {
      bias, e.add("ConstantOfShape",
                  e.g.addIntegers((cell.gates - resetsLast) * hidden))};
  if (resetsLast)
    biases.push_back(e.g.getReal(op.getDiagonal()));
  SmallVector<Name> inputs = {
      input, addAxis(weights), addAxis(e.g.getReal(op.getWeights())),
      addAxis(e.set("axis", 0).add("Concat", biases)),
      op.getLengths() ? e.g.getReal(op.getLengths()) : ""};
  for (int64_t i : llvm::seq(cell.states))
    inputs.push_back(
        e.add("Slice", {e.g.getReal(op.getInitial()), e.g.addIntegers(i),
                        e.g.addIntegers(i + 1), first}));
  if (op.getDiagonal() && !resetsLast)
    inputs.push_back(addAxis(e.g.getReal(op.getDiagonal())));
  setActivations(e, op);
  if (resetsLast)
    e.set("linear_before_reset", 1);
  if (op.getInputForget())
    e.set("input_forget", 1);
  SmallVector<Name> parts = {
      e.set("hidden_size", hidden)
          .set("direction", op.getReverse() ? "reverse" : "forward")
          .add(cell.name, inputs)};
  for ([[maybe_unused]] int64_t i : llvm::seq(cell.states))
    parts.push_back(e.g.addOutput(parts[0]));
  parts[0] = e.add("Squeeze", {parts[0], e.g.addIntegers(1)});
  return e.set("axis", 0).add("Concat", parts);
}

/// Its integer weights have the gates along their last axis. Inputs 8 to 11 are
/// their scales and zero points.
static Value importQuantizedLstm(NodeImporter &node) {
  constexpr size_t kPlainInputs = 8;
  if (!node.hasInputs({0, 1, 2, 8, 9, 10, 11}) || !node.hasRank(1, 3) ||
      !node.hasRank(2, 3))
    return nullptr;
  auto spread = [&](size_t index) {
    return node.createReshape(
        node.createCast(node.getInput(index), node.builder.getF32Type()),
        {getShape(node.getInput(1))[0], 1, ShapedType::kDynamic});
  };
  SmallVector<Value> inputs(node.inputs.take_front(kPlainInputs));
  for (size_t i : {1, 2}) {
    size_t scale = kPlainInputs + 2 * (i - 1);
    Value steps = node.createCast(inputs[i], node.builder.getF32Type());
    steps = node.create<qnn::SubOp>(steps, spread(scale + 1));
    inputs[i] = node.createTranspose(
        node.create<qnn::MulOp>(steps, spread(scale)), {0, 2, 1});
  }
  node.warn("is read in float; for int8, quantize the float model with qopt");
  return node.returnAll(importWith(node, "LSTM", inputs,
                                   node.node.attributes.getValue(),
                                   1 + qnn::kLstm.states));
}

ArrayRef<Operator> getRecurrentOperators() {
  static const Operator operators[] = {
      {"com.microsoft.DynamicQuantizeLSTM", importQuantizedLstm,
       Rule::StaysFloat, "Runs in float, with a warning"},
      {"GRU", importRecurrent<qnn::kGru>, Rule::Accumulates,
       "Constant recurrent weights. CPU only"},
      Operator{"LSTM", importRecurrent<qnn::kLstm>, Rule::Accumulates,
               "Constant recurrent weights. CPU only"}
          .exporting(exportRecurrent),
      {"RNN", importRecurrent<qnn::kRnn>, Rule::Accumulates,
       "Constant recurrent weights. CPU only"},
  };
  return operators;
}

} // namespace qopt::onnxio
