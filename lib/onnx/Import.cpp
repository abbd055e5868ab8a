// Builds the function for a model.

#include "lib/onnx/Import.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/Metadata.h"
#include "dialects/qnn/Source.h"
#include "lib/onnx/BlockOperators.h"
#include "lib/onnx/Operators.h"
#include "lib/onnx/SourceNodes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::createStringError;

namespace qopt::onnxio {

using InputShapes = llvm::StringMap<Shape>;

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
  FunctionImporter(Graph &graph, func::FuncOp function)
      : graph(graph), function(function),
        builder(OpBuilder::atBlockEnd(function.addEntryBlock())) {}

  llvm::Error import();

private:
  Location getLoc(StringRef name) {
    return NameLoc::get(builder.getStringAttr(name));
  }
  Value castFloat(Value value, Type elementType, StringRef name);
  llvm::Error importInput(const Port &input);
  llvm::Error importOutputs();

  Graph &graph;
  func::FuncOp function;
  OpBuilder builder;
  GraphImporter nodes{graph, builder};
};
} // namespace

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
    return createStringError("input '" + input.name +
                             "' declares no shape, so one must be given");
  if (std::string excess = qnn::describeExcess(*input.shape); !excess.empty())
    return createStringError("input '" + input.name + "' has " + excess);
  Value argument = function.front().addArgument(
      RankedTensorType::get(*input.shape, input.elementType),
      getLoc(input.name));
  nodes.define(input.name,
               castFloat(argument, builder.getF32Type(), input.name));
  return llvm::Error::success();
}

llvm::Error FunctionImporter::importOutputs() {
  SmallVector<Value> results;
  for (const Port &output : graph.outputs) {
    Value result = nodes.lookUp(output.name);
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
  auto describe = [&](const Port &port) {
    NamedAttrList attributes;
    attributes.set(qnn::kNameAttr, builder.getStringAttr(port.name));
    if (!llvm::all_of(port.dimNames, std::mem_fn(&std::string::empty)))
      attributes.set(qnn::kDimsAttr,
                     builder.getStrArrayAttr(
                         llvm::to_vector_of<StringRef>(port.dimNames)));
    return attributes.getDictionary(builder.getContext());
  };
  function.setAllArgAttrs(llvm::map_to_vector(graph.inputs, describe));
  function.setAllResultAttrs(llvm::map_to_vector(graph.outputs, describe));
  return llvm::Error::success();
}

llvm::Error FunctionImporter::import() {
  for (const Port &input : graph.inputs)
    if (llvm::Error error = importInput(input))
      return error;
  if (llvm::Error error = nodes.importNodes())
    return error;
  if (llvm::Error error = importOutputs())
    return error;
  fuseDequantizedBlocks(nodes, function.front());
  qnn::eraseDeadOps(function.front());
  if (!nodes.getRecords().empty())
    function->setAttr(kSourceNodesAttr,
                      builder.getArrayAttr(nodes.getRecords().getArrayRef()));
  return llvm::Error::success();
}

llvm::Expected<OwningOpRef<ModuleOp>> importGraph(Graph &graph,
                                                  MLIRContext *context) {
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(NameLoc::get(StringAttr::get(context, "main")));
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto function = func::FuncOp::create(builder, module->getLoc(), "main",
                                       builder.getFunctionType({}, {}));
  if (graph.metadata)
    function->setAttr(qnn::kMetadataAttr, graph.metadata);
  if (llvm::Error error = FunctionImporter(graph, function).import())
    return error;
  SmallVector<NamedAttribute> aliases;
  for (const auto &[name, alias] : graph.aliases)
    aliases.emplace_back(name, builder.getStringAttr(alias));
  if (!aliases.empty())
    function->setAttr(qnn::kAliasesAttr, builder.getDictionaryAttr(aliases));
  qnn::setSource(function, {graph.hash});
  return module;
}

static llvm::Expected<OwningOpRef<ModuleOp>>
importFile(llvm::MemoryBufferRef model, MLIRContext *context,
           const ImportOptions &options, function_ref<void()> dropPages) {
  llvm::Expected<Graph> graph = readGraph(
      model, context, options.inputs, options.outputs,
      [](StringRef opType) { return findOperator(opType) != nullptr; },
      dropPages);
  if (!graph)
    return graph.takeError();
  if (llvm::Error error = settleInputShapes(graph->inputs, options.inputShapes))
    return error;
  return importGraph(*graph, context);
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

} // namespace qopt::onnxio

OwningOpRef<ModuleOp> qopt::importOnnx(llvm::MemoryBufferRef model,
                                       MLIRContext *context,
                                       const ImportOptions &options,
                                       function_ref<void()> dropPages) {
  context->loadDialect<func::FuncDialect, qnn::QnnDialect>();
  OwningOpRef<ModuleOp> module;
  if (llvm::Error error = onnxio::importFile(model, context, options, dropPages)
                              .moveInto(module)) {
    // A file location would make handlers quote a line of the binary file.
    emitError(UnknownLoc::get(context))
        << model.getBufferIdentifier() << ": "
        << onnxio::toOneLine(llvm::toString(std::move(error)));
    return nullptr;
  }
  if (failed(verify(*module)))
    return nullptr;
  qnn::sealSources(*module);
  return module;
}

llvm::Expected<std::vector<std::string>>
qopt::selectOutputs(ArrayRef<std::string> requested, ArrayRef<std::string> own,
                    const llvm::StringSet<> &tensors) {
  bool keepsOwn = requested.empty();
  llvm::SetVector<StringRef> names;
  for (StringRef name : requested) {
    keepsOwn |= !tensors.contains(name) && name.consume_front("+");
    names.insert(name);
    if (tensors.contains(name))
      continue;
    auto rank = [&](StringRef other) {
      return std::pair(name.edit_distance(other), other);
    };
    auto nearest =
        llvm::min_element(tensors.keys(), [&](StringRef a, StringRef b) {
          return rank(a) < rank(b);
        });
    return createStringError(
        "the model has no tensor '" + name + "'" +
        (tensors.empty() ? ""
                         : "; the nearest name is '" + (*nearest).str() + "'"));
  }
  std::vector<std::string> outputs;
  if (keepsOwn)
    outputs = own;
  for (StringRef name : names)
    if (!llvm::is_contained(outputs, name))
      outputs.push_back(name.str());
  return outputs;
}
