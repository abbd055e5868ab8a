// ONNX operators that hold graphs.

#include "lib/onnx/Operators.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

using Values = SmallVector<Value>;

/// On a `qnn.loop_end` that takes one pass for each slice of its inputs.
static constexpr StringLiteral kScanAttr = "onnx.scan";

static Graph &getGraph(NodeImporter &node, const std::string &name) {
  return *node.node.graphs.at(name);
}

/// Empty after an error.
static Values importGraph(NodeImporter &node, const std::string &name,
                          ArrayRef<Value> inputs = {}) {
  if (node.hasFailed())
    return {};
  auto outputs = node.graph.importBody(getGraph(node, name), inputs);
  if (outputs && !llvm::is_contained(*outputs, Value()))
    return *outputs;
  node.fail(
      "fails in its " + name + ": " +
      (outputs ? "an output has no name" : toString(outputs.takeError())));
  return {};
}

static std::vector<Type> getElementTypes(ValueRange values) {
  std::vector<Type> types;
  for (Value value : values)
    types.push_back(getElementTypeOrSelf(value));
  return types;
}

static std::optional<bool> findTruth(Value condition) {
  double known = condition ? qnn::getKnownNumbers(condition).front() : NAN;
  return std::isnan(known) ? std::nullopt : std::optional(known != 0);
}

static Value toCondition(NodeImporter &node, Value flag) {
  if (flag && !getElementTypeOrSelf(flag).isInteger(1))
    return node.fail("needs a boolean as its condition");
  return node.createReshape(flag, {});
}

//===----------------------------------------------------------------------===//
// If
//===----------------------------------------------------------------------===//

static std::string getBranchName(bool holds) {
  return holds ? "then_branch" : "else_branch";
}

/// A run that would take the other branch fails with `cause`.
static Value importOneBranch(NodeImporter &node, Value condition, bool holds,
                             const Twine &cause) {
  if (!holds)
    condition = node.create<qnn::NotOp>(condition);
  // Checked first, as the branch would fail in its own terms.
  condition = node.createRequire(condition, condition, cause);
  Values outputs = importGraph(node, getBranchName(holds));
  for (Value &output : outputs)
    output = node.createRequire(output, condition, cause);
  return node.returnAll(outputs);
}

static Value importIf(NodeImporter &node) {
  Value condition = toCondition(node, node.getInput(0));
  if (node.hasFailed())
    return nullptr;
  if (std::optional<bool> holds = findTruth(condition))
    return node.returnAll(importGraph(node, getBranchName(*holds)));
  std::array<Values, 2> branches;
  for (bool holds : {true, false}) {
    if (llvm::Error error =
            node.graph.importBody(getGraph(node, getBranchName(holds)), {})
                .moveInto(branches[holds])) {
      std::string cause = "cannot take its " + getBranchName(holds) + ": " +
                          toString(std::move(error));
      Value first = importOneBranch(node, condition, !holds, cause);
      node.warn(cause);
      return first;
    }
  }
  if (llvm::is_contained(llvm::concat<Value>(branches[0], branches[1]),
                         Value()) ||
      branches[0].size() != branches[1].size() || branches[0].empty())
    return node.fail("has branches with different outputs");
  // This is PyTorch's squeeze(dim), which is meant for an axis of size 1.
  if (!qnn::dependsOnData(condition) &&
      !llvm::equal(branches[0], branches[1],
                   [](Value a, Value b) { return getRank(a) == getRank(b); }))
    return importOneBranch(
        node, condition, !condition.getDefiningOp<qnn::NotOp>(),
        "gives another rank for these shapes; give them with --shape");
  return node.createWithResults<qnn::ChooseOp>(
      getElementTypes(branches[0]), condition, branches[1], branches[0],
      node.graph.takeId());
}

//===----------------------------------------------------------------------===//
// Loop and Scan
//===----------------------------------------------------------------------===//

namespace {
struct LoopForm {
  /// Scalars, which may be null.
  Value count, enters;
  Values initial;
  /// Takes the number of the pass and the carried tensors. Gives whether to go
  /// on, their next values, and what to stack.
  std::function<Values(Value, ArrayRef<Value>)> pass;
  bool isScan = false;
};
} // namespace

/// Makes the dimensions dynamic that a pass changes. False if there are none.
static bool widenShapes(NodeImporter &node, MutableArrayRef<Shape> shapes,
                        ArrayRef<Value> next) {
  bool hasChanged = false;
  for (auto [shape, value] : llvm::zip(shapes, next)) {
    if (shape.size() != getShape(value).size())
      node.fail("changes the rank of a tensor that it carries");
    for (auto [size, after] : llvm::zip(shape, getShape(value)))
      if (size != after && !ShapedType::isDynamic(size)) {
        size = ShapedType::kDynamic;
        hasChanged = true;
      }
  }
  return hasChanged && !node.hasFailed();
}

/// Gives the last values of the carried tensors, and the stacks.
static Values createLoop(NodeImporter &node, const LoopForm &loop) {
  Type i64 = node.builder.getI64Type();
  Value zero = node.createScalar(0, i64);
  Values initial = {zero}, carried, results;
  initial.append(loop.initial);
  if (node.hasFailed())
    return {};
  auto shapes = llvm::map_to_vector(
      initial, [](Value value) { return Shape(getShape(value)); });
  Values next;
  do {
    carried.clear();
    for (auto [first, shape] : llvm::zip(initial, shapes))
      carried.push_back(qnn::LoopBeginOp::create(
          node.builder, node.getLoc(), qnn::getTensorType(first).clone(shape),
          first, node.graph.takeId()));
    results = loop.pass(carried[0], ArrayRef(carried).drop_front());
    if (results.size() < carried.size())
      node.fail("has a body with too few outputs");
    if (node.hasFailed())
      return {};
    next = {node.create<qnn::AddOp>(carried[0], node.createScalar(1, i64))};
    next.append(results.begin() + 1, results.begin() + carried.size());
  } while (widenShapes(node, shapes, next));

  auto isWithin = [&](Value passes, Value flag) {
    if (!loop.count)
      return flag ? flag : node.createScalar(1, node.builder.getI1Type());
    Value hasMore = node.compare<qnn::LessOp>(passes, loop.count);
    return flag ? node.create<qnn::AndOp>(hasMore, flag) : hasMore;
  };
  Value repeats = loop.enters ? toCondition(node, results[0]) : nullptr;
  Values stacked(results.begin() + carried.size(), results.end()),
      sources = next;
  sources.append(stacked);
  Value enters = isWithin(zero, loop.enters),
        goesOn = isWithin(next[0], repeats);
  Value first = node.createWithResults<qnn::LoopEndOp>(
      getElementTypes(sources), enters, goesOn, carried, next, stacked,
      node.graph.takeId());
  if (node.hasFailed())
    return {};
  if (loop.isScan)
    first.getDefiningOp()->setDiscardableAttr(kScanAttr,
                                              node.builder.getUnitAttr());
  Values outputs = std::exchange(node.furtherOutputs, {});
  if (!loop.count || qnn::dependsOnData(loop.count) ||
      (loop.enters &&
       (findTruth(loop.enters) != true || findTruth(repeats) != true)))
    return outputs;
  // This tells later ops the number of passes.
  Value passes =
      importAs(node, "Range", {zero, loop.count, node.createScalar(1, i64)});
  for (Value &stack : MutableArrayRef(outputs).take_back(stacked.size()))
    stack = node.create<qnn::GatherOp>(stack, passes, 0);
  return outputs;
}

static Value importLoop(NodeImporter &node) {
  Values initial(
      llvm::drop_begin(node.inputs, std::min<size_t>(node.inputs.size(), 2)));
  Value count = node.getInput(0), enters = node.getInput(1);
  if ((!count && !enters) || llvm::is_contained(initial, Value()))
    return node.fail(
        "needs a trip count or a condition, and all its initial values");
  auto pass = [&](Value number, ArrayRef<Value> carried) {
    Values inputs = {number, node.createScalar(1, node.builder.getI1Type())};
    // Some exporters declare these two as vectors.
    for (auto [input, port] : llvm::zip(inputs, getGraph(node, "body").inputs))
      if (port.shape && port.shape->size() == 1)
        input = node.createReshape(input, {1});
    llvm::append_range(inputs, carried);
    return importGraph(node, "body", inputs);
  };
  return node.returnAll(createLoop(
      node, {count ? node.createReshape(count, {}) : nullptr,
             enters ? toCondition(node, enters) : nullptr, initial, pass}));
}

static Value importScan(NodeImporter &node) {
  ArrayRef<Value> inputs = node.getVariadicInputs();
  auto count = static_cast<size_t>(node.getInt("num_scan_inputs", 0));
  if (node.hasFailed() || count < 1 || count > inputs.size())
    return node.fail("has an invalid 'num_scan_inputs'");
  auto readEntry = [&](StringRef name, size_t index) {
    Shape list = node.getInts(name).value_or(Shape());
    return index < list.size() ? list[index] : 0;
  };
  auto reverse = [&](Value value, int64_t axis) {
    return node.createSlice(value, axis, -1, INT64_MIN,
                            node.builder.getDenseI64ArrayAttr(-1));
  };
  Values scanned(inputs.take_back(count));
  Shape axes;
  Value length;
  for (auto [index, input] : llvm::enumerate(scanned)) {
    axes.push_back(
        node.resolveAxis(readEntry("scan_input_axes", index), getRank(input)));
    if (readEntry("scan_input_directions", index))
      input = reverse(input, axes.back());
    Value own = node.createReshape(node.createSize(input, axes.back()), {});
    if (length)
      input = node.createRequire(input, node.compare<qnn::EqualOp>(own, length),
                                 "needs inputs of one length");
    length = length ? length : own;
  }
  auto pass = [&](Value number, ArrayRef<Value> carried) {
    Values arguments(carried);
    for (auto [input, axis] : llvm::zip(scanned, axes))
      arguments.push_back(node.create<qnn::GatherOp>(input, number, axis));
    Values results = importGraph(node, "body", arguments);
    results.insert(results.begin(), Value());
    return results;
  };
  Values outputs =
      createLoop(node, {length, nullptr, Values(inputs.drop_back(count)), pass,
                        /*isScan=*/true});
  for (size_t i = inputs.size() - count;
       i < outputs.size() && !node.hasFailed(); ++i) {
    size_t index = i - (inputs.size() - count);
    int64_t rank = getRank(outputs[i]);
    int64_t axis = node.resolveAxis(readEntry("scan_output_axes", index), rank);
    if (readEntry("scan_output_directions", index))
      outputs[i] = reverse(outputs[i], 0);
    Shape order = getAxes(1, rank);
    order.insert(order.begin() + (node.hasFailed() ? 0 : axis), 0);
    outputs[i] = node.createTranspose(outputs[i], order);
  }
  return node.returnAll(outputs);
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

/// `addInputs` may give the graph some before its ops are exported.
static std::shared_ptr<Graph>
exportBody(OpExporter &e, const qnn::Scope &scope, ValueRange results,
           function_ref<void(Graph &)> addInputs = nullptr) {
  return std::make_shared<Graph>(e.g.buildBody([&](Graph &body) {
    if (addInputs)
      addInputs(body);
    e.hasFailed |= failed(exportScope(e.g, scope));
    // Each output needs a node of its own in the graph.
    for (Value result : e.hasFailed ? ValueRange() : results)
      body.outputs.push_back(describePort(
          e.g.addNode("Identity", e.g.getReal(result)), result.getType()));
  }));
}

static Name exportChoose(OpExporter &e, qnn::ChooseOp op) {
  decltype(Node::graphs) graphs;
  for (bool holds : {true, false})
    graphs[getBranchName(holds)] =
        exportBody(e, e.g.scopes->getBranch(op, holds), op.getBranch(holds));
  Name first = e.add("If", e.getInput());
  e.g.graph.nodes.back().graphs = std::move(graphs);
  e.addFurtherResults();
  return first;
}

/// The gathers of a scan's slices. Empty unless they are all that the number of
/// the pass is read for.
static SmallVector<qnn::GatherOp> findSlices(const qnn::Scopes &scopes,
                                             qnn::LoopEndOp op) {
  if (!op->hasAttr(kScanAttr) || !op.getResult(0).use_empty())
    return {};
  Value number = op.getCarried().front();
  SmallVector<qnn::GatherOp> slices;
  for (Operation *inner : scopes.getBody(op).ops)
    if (auto gather = dyn_cast<qnn::GatherOp>(inner);
        gather && gather.getIndices() == number &&
        &scopes.of(gather.getInput()) != &scopes.getBody(op))
      slices.push_back(gather);
  // The loop reads it too, and so does the add that gives the next number.
  return number.getNumUses() == slices.size() + 2
             ? slices
             : SmallVector<qnn::GatherOp>();
}

/// OpenVINO needs a Scan's body to be flat, to read only its own inputs and
/// constants, and to pass none of its inputs straight on.
static bool isPlainBody(const qnn::Scopes &scopes, qnn::LoopEndOp op,
                        ArrayRef<qnn::GatherOp> slices) {
  const qnn::Scope &body = scopes.getBody(op);
  auto isInput = [&](Operation *inner) {
    return isa<qnn::LoopBeginOp>(inner) || llvm::is_contained(slices, inner);
  };
  auto isOwn = [&](Value value) {
    return &scopes.of(value) == &body || qnn::getConstant(value);
  };
  auto isPlainOp = [&](Operation *inner) {
    return isInput(inner) || inner == op.getRepeats().getDefiningOp() ||
           (!isa<qnn::ChooseOp, qnn::LoopEndOp>(inner) &&
            llvm::all_of(inner->getOperands(), isOwn));
  };
  auto isComputed = [&](Value result) {
    return isOwn(result) && !isInput(result.getDefiningOp());
  };
  return llvm::all_of(body.ops, isPlainOp) &&
         llvm::all_of(op.getNext(), isComputed) &&
         llvm::all_of(op.getStacked(), isComputed);
}

static Name exportScan(OpExporter &e, qnn::LoopEndOp op,
                       ArrayRef<qnn::GatherOp> slices) {
  qnn::Scope scope = e.g.scopes->getBody(op);
  llvm::erase_if(scope.ops, [&](Operation *inner) {
    return llvm::is_contained(slices, inner);
  });
  Values results(op.getNext().drop_front());
  llvm::append_range(results, op.getStacked());
  SmallVector<Name> inputs;
  for (Value carried : op.getCarried().drop_front())
    inputs.push_back(e.g.getReal(carried.getDefiningOp()->getOperand(0)));
  Shape axes;
  for (qnn::GatherOp slice : slices) {
    inputs.push_back(e.g.getReal(slice.getInput()));
    axes.push_back(slice.getAxisAttr().getInt());
  }
  auto body = exportBody(e, scope, results, [&](Graph &graph) {
    auto addInput = [&](StringRef name, Value value) {
      RankedTensorType type = qnn::getTensorType(value);
      if (qnn::isQuantized(type))
        type = type.clone(e.g.attrs.getF32Type());
      e.g.setReal(
          value,
          graph.inputs.emplace_back(describePort(e.g.makeName(name), type))
              .name);
    };
    for (Value carried : op.getCarried().drop_front())
      addInput("carried", carried);
    for (qnn::GatherOp slice : slices)
      addInput("slice", slice);
  });
  e.furtherResults = {
      e.set("num_scan_inputs", static_cast<int64_t>(slices.size()))
          .set("scan_input_axes", axes)
          .add("Scan", inputs)};
  e.g.graph.nodes.back().graphs["body"] = body;
  while (e.furtherResults.size() < results.size())
    e.furtherResults.push_back(e.g.addOutput(e.furtherResults.front()));
  // Nothing reads the number of passes.
  return e.g.addScalar(0, e.g.attrs.getI64Type());
}

static Name exportLoop(OpExporter &e, qnn::LoopEndOp op) {
  if (auto slices = findSlices(*e.g.scopes, op);
      !slices.empty() && isPlainBody(*e.g.scopes, op, slices))
    return exportScan(e, op, slices);
  Values results = {op.getRepeats()};
  llvm::append_range(results, op.getNext());
  llvm::append_range(results, op.getStacked());
  auto body =
      exportBody(e, e.g.scopes->getBody(op), results, [&](Graph &graph) {
        auto addInput = [&](StringRef name, Type type) {
          return graph.inputs
              .emplace_back(describePort(e.g.makeName(name), type))
              .name;
        };
        addInput("pass", RankedTensorType::get({}, e.g.attrs.getI64Type()));
        addInput("goes_on", op.getEnters().getType());
        for (Value carried : op.getCarried())
          e.g.setStored(carried, addInput("carried", carried.getType()));
      });
  SmallVector<Name> inputs = {"", e.getInput()};
  for (Value carried : op.getCarried())
    inputs.push_back(e.g.getReal(carried.getDefiningOp()->getOperand(0)));
  Name first = e.add("Loop", inputs);
  e.g.graph.nodes.back().graphs["body"] = body;
  e.addFurtherResults();
  return first;
}

ArrayRef<Operator> getControlOperators() {
  static const Operator operators[] = {
      Operator{"If", importIf, Rule::StaysFloat,
               "Layers in its branches are quantized. The branches give equal "
               "ranks, or its condition is on sizes"}
          .exporting(exportChoose),
      Operator{
          "Loop", importLoop, Rule::StaysFloat,
          "Layers in its body are quantized. It carries tensors of fixed rank"}
          .exporting(exportLoop),
      {"Scan", importScan, Rule::StaysFloat, "As Loop"},
  };
  return operators;
}

} // namespace qopt::onnxio
