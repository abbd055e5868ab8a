#include "lib/onnx/SourceNodes.h"

#include "dialects/qnn/Builders.h"
#include "lib/onnx/Barriers.h"
#include "lib/onnx/Import.h"
#include "lib/onnx/Operators.h"
#include "lib/onnx/PatternMatch.h"
#include "lib/onnx/RecordedWeights.h"
#include "passes/Pipelines.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt::onnxio {

using Operations = llvm::SmallPtrSetImpl<Operation *>;

static bool isComputed(Value value, const Operations &added,
                       DenseMap<Value, bool> &known) {
  Operation *op = value.getDefiningOp();
  if (!added.contains(op))
    return !qnn::getConstant(value);
  if (!known.contains(value)) {
    bool computed = llvm::any_of(op->getOperands(), [&](Value operand) {
      return isComputed(operand, added, known);
    });
    known[value] = computed;
  }
  return known.at(value);
}

/// The value of a small input that the node's ops absorb, or else null. Others
/// stay open, so that one record serves many nodes, and holds no weights.
static ElementsAttr findParameter(Value input, const Operator &row,
                                  const Operations &added) {
  constexpr size_t kMaxBytes = 1 << 15;
  ElementsAttr elements = qnn::getConstant(input);
  // A bias or a zero point is small beside its weights.
  bool isPerChannel = row.numWeightInputs > 0 && getRank(input) == 1;
  if (!elements ||
      (!isPerChannel && qnn::getByteSize(elements.getShapedType()) > kMaxBytes))
    return nullptr;
  DenseMap<Value, bool> known;
  bool isOperand = qnn::isFloatTensor(input) &&
                   llvm::any_of(input.getUsers(), [&](Operation *user) {
                     return added.contains(user) &&
                            isComputed(user->getResult(0), added, known);
                   });
  return isOperand && elements.getNumElements() > 1 ? nullptr : elements;
}

/// OpenVINO gets these wrong in the operators that are built from others.
static bool isMisread(NamedAttribute attribute) {
  auto flag = dyn_cast<IntegerAttr>(attribute.getValue());
  return flag && flag.getInt() != 0 &&
         (attribute.getName() == "ceil_mode" ||
          attribute.getName() == "noop_with_empty_axes");
}

Attribute recordNode(const Node &node, int64_t opset, ArrayRef<Value> inputs,
                     ArrayRef<Value> outputs,
                     const llvm::StringSet<> &usedTensors,
                     const Operations &added) {
  if (!node.graphs.empty() || outputs.empty() || !outputs.front() ||
      !llvm::all_of(node.attributes, canWriteAttribute) ||
      llvm::any_of(node.attributes, isMisread))
    return nullptr;
  Graph graph;
  graph.opset = std::max<int64_t>(opset, kBaseOpset);
  Node &copy = graph.nodes.emplace_back(
      Node{"node", node.opType, {}, {}, node.attributes});
  const Operator &row = *findOperator(node.opType);
  for (auto [index, input] : llvm::enumerate(inputs)) {
    std::string &name = copy.inputs.emplace_back();
    if (!input)
      continue;
    bool isWeights =
        index < row.numWeightInputs && areWeights(qnn::getConstant(input));
    name = isWeights ? nameWeights(qnn::getConstant(input))
                     : "x" + std::to_string(index);
    if (ElementsAttr elements =
            isWeights ? nullptr : findParameter(input, row, added))
      graph.constants[name] = elements;
    else
      graph.inputs.push_back(describePort(name, input.getType()));
  }
  for (auto [index, name] : llvm::enumerate(node.outputs)) {
    copy.outputs.push_back(name.empty() ? "" : "y" + std::to_string(index));
    if (index == 0 || (!name.empty() && usedTensors.contains(name)))
      graph.outputs.push_back(
          describePort(copy.outputs.back(), outputs[index].getType()));
  }
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  llvm::cantFail(writeGraph(graph, os));
  Builder b(outputs.front().getContext());
  return DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(static_cast<int64_t>(bytes.size()), b.getI8Type()),
      {bytes.data(), bytes.size()});
}

static std::optional<Graph> readRecord(Attribute record) {
  auto elements = dyn_cast<DenseIntElementsAttr>(record);
  if (!elements)
    return std::nullopt;
  MLIRContext *context = record.getContext();
  ArrayRef<char> bytes = elements.getRawData();
  llvm::MemoryBufferRef file({bytes.data(), bytes.size()}, "");
  std::optional<Graph> graph = llvm::expectedToOptional(readGraph(
      file, context, {}, {},
      [](StringRef opType) {
        const Operator *row = findOperator(opType);
        return row && row->isRestorable;
      },
      nullptr));
  if (!graph || graph->nodes.size() != 1 || graph->outputs.empty())
    return std::nullopt;
  return graph;
}

/// Null if the node does not import.
static OwningOpRef<ModuleOp> buildOps(Graph &graph, MLIRContext *context) {
  // What a node has to say was said on import. Without it, its ops are written.
  ScopedDiagnosticHandler quiet(context,
                                [](Diagnostic &) { return success(); });
  auto ops = llvm::expectedToOptional(importGraph(graph, context));
  PassManager pm(context);
  buildQdqPipeline(pm);
  if (!ops || failed(verify(**ops)) || failed(pm.run(**ops)))
    return nullptr;
  return std::move(*ops);
}

static Block &getOps(const SourceNodes::Pattern &pattern) {
  return cast<func::FuncOp>((*pattern.ops).getBody()->front()).front();
}

static bool isStandard(const Graph &graph) {
  return !StringRef(graph.nodes.front().opType).contains('.');
}

SourceNodes::SourceNodes(func::FuncOp function, const ModelTraits &traits) {
  // ONNX Runtime has no int8 MaxPool in later opsets.
  bool keepsOpset =
      llvm::any_of(function.getOps<qnn::MaxPoolOp>(), [](qnn::MaxPoolOp pool) {
        return qnn::isQuantized(pool.getType());
      });
  auto suitsModel = [&](const Graph &graph) {
    StringRef opType = graph.nodes.front().opType;
    // TensorRT has only the standard operators.
    return !(traits.isSymmetric && !isStandard(graph)) &&
           !(keepsOpset && findLeastOpset(opType, graph.opset) > kBaseOpset);
  };
  auto records = function->getAttrOfType<ArrayAttr>(kSourceNodesAttr);
  WeightsFinder weights(function);
  for (Attribute record :
       records ? records.getValue() : ArrayRef<Attribute>()) {
    std::optional<Graph> graph = readRecord(record);
    if (!graph || !suitsModel(*graph) || failed(weights.fillIn(*graph)))
      continue;
    if (OwningOpRef<ModuleOp> ops = buildOps(*graph, function.getContext()))
      patterns.push_back({std::move(*graph), std::move(ops)});
  }
  // One pattern may be the end of another.
  llvm::stable_sort(patterns, [](const Pattern &a, const Pattern &b) {
    return getOps(a).getOperations().size() > getOps(b).getOperations().size();
  });
}

static Name reverse(GraphBuilder &g, const Name &real, Operation *reversible) {
  if (auto transpose = dyn_cast<qnn::TransposeOp>(reversible))
    return g.addNode(
        "Transpose", real,
        g.attrs.getNamedAttr(
            "perm", g.attrs.getDenseI64ArrayAttr(
                        invertPermutationVector(transpose.getPermutation()))));
  Shape shape(getShape(reversible->getOperand(0)));
  llvm::replace(shape, ShapedType::kDynamic, int64_t{-1});
  return g.addNode("Reshape", {real, g.addIntegers(shape)});
}

/// Adds the node of `pattern`, and returns its first output.
static Name addMatch(GraphBuilder &g, const SourceNodes::Pattern &pattern,
                     const Match &match) {
  const Node &node = pattern.graph.nodes.front();
  llvm::StringMap<Name> names;
  for (auto [port, input] : llvm::zip(pattern.graph.inputs, match.inputs)) {
    Name view = isa<FloatType>(port.elementType) ? g.getReal(input.value)
                                                 : g.getStored(input.value);
    names[port.name] =
        input.reversible ? reverse(g, view, input.reversible) : view;
  }
  auto inputs = llvm::map_to_vector(node.inputs, [&](StringRef name) {
    ElementsAttr elements = pattern.graph.constants.lookup(name);
    return elements ? g.addConstant(elements) : names.lookup(name);
  });
  int64_t opset = findLeastOpset(node.opType, pattern.graph.opset);
  g.graph.opset = std::max(g.graph.opset, opset);
  // ONNX's shape inference mishandles some attributes that are left out.
  Name first = g.addNode(node.opType, inputs,
                         addDefaultAttributes(node, opset).getValue());
  // A runtime may tell from these what the node is to do.
  for (StringRef output : llvm::drop_begin(node.outputs))
    if (output.empty())
      g.graph.nodes.back().outputs.emplace_back();
    else
      names[output] = g.addOutput(first);
  for (auto [port, value] :
       llvm::zip(llvm::drop_begin(pattern.graph.outputs), match.furtherResults))
    if (value && !needsBarrierAfter(value.getDefiningOp(), g.traits))
      g.setStored(value, names.lookup(port.name));
  return first;
}

std::optional<Name> SourceNodes::restore(GraphBuilder &g, Operation *op) const {
  if (op->getNumResults() != 1)
    return std::nullopt;
  for (const Pattern &pattern : patterns) {
    Block &ops = getOps(pattern);
    Value result = ops.getTerminator()->getOperand(0);
    bool canBroadcast = isStandard(pattern.graph);
    if (auto match = matchPattern(ops, result, op->getResult(0), canBroadcast))
      return addMatch(g, pattern, *match);
    if (Operation *last = result.getDefiningOp(); isReversible(last))
      if (auto match = matchPattern(ops, last->getOperand(0), op->getResult(0),
                                    canBroadcast))
        return reverse(g, addMatch(g, pattern, *match), last);
  }
  return std::nullopt;
}

} // namespace qopt::onnxio
