// Builds the function for a graph, one node at a time.

#include "lib/onnx/Import.h"

#include "dialects/qnn/Annotations.h"
#include "lib/onnx/NodeImporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using llvm::createStringError;

namespace qopt::importer {

using InputShapes = llvm::StringMap<Shape>;

static const Operator *findOperator(StringRef opType) {
  for (ArrayRef<Operator> family :
       {getElementwiseOperators(), getLayerOperators(), getMovementOperators()})
    for (const Operator &row : family)
      if (row.opType == opType)
        return &row;
  return nullptr;
}

static llvm::Error settleInputShapes(MutableArrayRef<Port> inputs,
                                     const InputShapes &shapes) {
  for (const auto &entry : shapes) {
    StringRef name = entry.getKey();
    Port *input = llvm::find_if(
        inputs, [&](const Port &port) { return port.name == name; });
    if (input == inputs.end())
      return createStringError("a shape is given for '" + name +
                               "', but the model has no such input");
    Shape shape = entry.getValue();
    for (int64_t &size : shape)
      size = size < 0 ? ShapedType::kDynamic : size;
    Shape declared = input->shape.value_or(shape);
    if (failed(verifyCompatibleShape(declared, shape)))
      return createStringError(
          "input '" + name + "' has the shape " + qnn::formatShape(declared) +
          ", which does not fit " + qnn::formatShape(shape));
    for (auto [size, fixed] : llvm::zip(shape, declared))
      size = *qnn::mergeDims(size, fixed);
    input->shape = shape;
  }
  return llvm::Error::success();
}

namespace {
class FunctionImporter {
public:
  FunctionImporter(const Graph &graph, func::FuncOp function)
      : graph(graph), function(function),
        builder(OpBuilder::atBlockEnd(function.addEntryBlock())) {
    for (const Node &node : graph.nodes)
      usedTensors.insert_range(node.inputs);
    for (const Port &output : graph.outputs)
      usedTensors.insert(output.name);
  }

  llvm::Error import();

private:
  Location getLoc(StringRef name) {
    return NameLoc::get(builder.getStringAttr(name));
  }
  Value lookUp(StringRef name);
  Value castFloat(Value value, Type elementType, StringRef name);
  llvm::Error importInput(const Port &input);
  llvm::Error importNode(const Node &node);
  llvm::Error importOutputs();

  const Graph &graph;
  func::FuncOp function;
  OpBuilder builder;
  llvm::StringMap<Value> values;
  llvm::StringSet<> usedTensors;
};
} // namespace

/// Constants are made at their first use, which keeps the IR readable.
Value FunctionImporter::lookUp(StringRef name) {
  if (name.empty())
    return nullptr;
  Value &value = values[name];
  if (ElementsAttr elements = graph.constants.lookup(name); elements && !value)
    value = qnn::createConstant(builder, getLoc(name), elements);
  return value;
}

/// Floats have their declared type at the boundary, and are f32 within.
Value FunctionImporter::castFloat(Value value, Type elementType,
                                  StringRef name) {
  RankedTensorType type = qnn::getTensorType(value);
  if (!isa<FloatType>(type.getElementType()) || !isa<FloatType>(elementType))
    return value;
  return builder.createOrFold<qnn::CastOp>(getLoc(name),
                                           type.clone(elementType), value);
}

llvm::Error FunctionImporter::importInput(const Port &input) {
  if (!input.shape)
    return createStringError("input '" + input.name + "' declares no shape");
  if (!hasTractableSize(*input.shape))
    return createStringError("input '" + input.name + "' has the huge shape " +
                             qnn::formatShape(*input.shape));
  Value argument = function.front().addArgument(
      RankedTensorType::get(*input.shape, input.elementType),
      getLoc(input.name));
  values[input.name] = castFloat(argument, builder.getF32Type(), input.name);
  return llvm::Error::success();
}

llvm::Error FunctionImporter::importNode(const Node &node) {
  auto inputs = llvm::map_to_vector(
      node.inputs, [&](StringRef name) { return lookUp(name); });
  Block &body = function.front();
  Operation *lastBefore = body.empty() ? nullptr : &body.back();

  NodeImporter importer(node, inputs, builder);
  const Operator *row = findOperator(node.opType);
  SmallVector<Value> outputs = {row ? row->import(importer)
                                    : importer.fail("is not supported")};
  outputs.append(importer.furtherOutputs);
  for (StringRef name : llvm::drop_begin(node.outputs, outputs.size()))
    if (!name.empty() && usedTensors.contains(name))
      importer.fail("has the unsupported output '" + name + "' in use");
  if (importer.hasFailed())
    return createStringError(importer.getError());

  for (auto [name, value] : llvm::zip(node.outputs, outputs)) {
    values[name] = value;
    // An identity, or a node that folded, gives a value that is not its own.
    Operation *op = value.getDefiningOp();
    bool isNew = op && (!lastBefore || lastBefore->isBeforeInBlock(op));
    if (isNew && !isa<qnn::ConstantOp>(op) && !name.empty() &&
        graph.sourceTensors.contains(name))
      qnn::setTensorName(value, name);
  }
  return llvm::Error::success();
}

llvm::Error FunctionImporter::importOutputs() {
  SmallVector<Value> results;
  for (const Port &output : graph.outputs) {
    Value result = lookUp(output.name);
    if (!result)
      return createStringError("no node computes the output '" + output.name +
                               "'");
    if (output.elementType) {
      result = castFloat(result, output.elementType, output.name);
      if (qnn::getTensorType(result).getElementType() != output.elementType)
        return createStringError("output '" + output.name +
                                 "' is computed in another type than declared");
    }
    results.push_back(result);
  }
  func::ReturnOp::create(builder, function.getLoc(), results);

  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  for (auto [input, argument] :
       llvm::zip(graph.inputs, function.getArguments()))
    qnn::setTensorName(argument, input.name);
  for (auto [index, output] : llvm::enumerate(graph.outputs))
    function.setResultAttr(index, qnn::kNameAttr,
                           builder.getStringAttr(output.name));
  return llvm::Error::success();
}

llvm::Error FunctionImporter::import() {
  for (const Port &input : graph.inputs)
    if (llvm::Error error = importInput(input))
      return error;
  for (const Node &node : graph.nodes)
    if (llvm::Error error = importNode(node))
      return error;
  if (llvm::Error error = importOutputs())
    return error;
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
  return llvm::Error::success();
}

static llvm::Error importInto(ModuleOp module, llvm::MemoryBufferRef model,
                              const InputShapes &inputShapes) {
  llvm::Expected<Graph> graph =
      readGraph(model, module.getContext(), [](StringRef opType) {
        return findOperator(opType) != nullptr;
      });
  if (!graph)
    return graph.takeError();
  if (llvm::Error error = settleInputShapes(graph->inputs, inputShapes))
    return error;
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, module.getLoc(), "main",
                                       builder.getFunctionType({}, {}));
  return FunctionImporter(*graph, function).import();
}

/// Names come from the file, and libonnx writes several lines.
static std::string toOneLine(std::string text) {
  for (char &c : text)
    if (static_cast<unsigned char>(c) < ' ')
      c = ' ';
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  return llvm::join(words, " ");
}

} // namespace qopt::importer

OwningOpRef<ModuleOp>
qopt::importOnnx(llvm::MemoryBufferRef model, MLIRContext *context,
                 const llvm::StringMap<SmallVector<int64_t>> &inputShapes) {
  context->loadDialect<func::FuncDialect, qnn::QnnDialect>();
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(NameLoc::get(StringAttr::get(context, "main")));
  if (llvm::Error error = importer::importInto(*module, model, inputShapes)) {
    // A file location would make handlers quote a line of the binary file.
    emitError(UnknownLoc::get(context))
        << model.getBufferIdentifier() << ": "
        << importer::toOneLine(llvm::toString(std::move(error)));
    return nullptr;
  }
  if (failed(verify(*module)))
    return nullptr;
  return module;
}
