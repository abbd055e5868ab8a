#include "lib/onnx/OpExporter.h"

#include "dialects/qnn/Annotations.h"
#include "lib/onnx/Barriers.h"
#include "lib/onnx/Operators.h"
#include "lib/onnx/SourceNodes.h"

using namespace mlir;

namespace qopt::onnxio {

using qnn::QuantParams;

Name addShape(GraphBuilder &g, Value value) {
  ArrayRef<int64_t> shape = qnn::getTensorType(value).getShape();
  const int64_t *longest = llvm::max_element(shape);
  if (!g.hasConversions() || isa<BlockArgument>(value) || shape.empty() ||
      *longest <= 1)
    return g.addNode("Shape", g.getEither(value));
  int64_t axis = longest - shape.begin();
  Shape factors(shape.size(), 1);
  factors[axis] = *longest;
  Name slice =
      g.addNode("Slice", {g.getEither(value), g.addIntegers(int64_t{0}),
                          g.addIntegers(1), g.addIntegers(axis)});
  return g.addNode("Mul", {g.addNode("Shape", slice), g.addIntegers(factors)});
}

bool isCastRows(Value value) {
  auto gather = value.getDefiningOp<qnn::GatherOp>();
  return gather && qnn::getConstant(gather.getInput()) &&
         gather.getType().getElementType().isSignlessInteger(8) &&
         llvm::all_of(value.getUsers(), [](Operation *user) {
           auto cast = dyn_cast<qnn::CastOp>(user);
           return cast && cast.getType().getElementType().isF32();
         });
}

Name OpExporter::add(StringRef type) {
  SmallVector<Name> inputs = {getInput()};
  for (Value operand : op->getOperands().drop_front())
    inputs.push_back(g.getReal(operand));
  return add(type, inputs);
}

Name OpExporter::addWithResults(StringRef type) {
  Name first = add(type);
  addFurtherResults();
  return first;
}

void OpExporter::addFurtherResults() {
  Name first = g.graph.nodes.back().name;
  for (Value result : op->getResults().drop_front()) {
    StringAttr name = qnn::getTensorName(result);
    furtherResults.push_back(
        g.addOutput(name && !name.empty() ? name.str() : first));
  }
}

Name OpExporter::addTwin() {
  for (StringAttr name : op->getName().getAttributeNames())
    if (auto value = op->getAttrOfType<FloatAttr>(name))
      set(name, value);
  return add(opType);
}

Name OpExporter::getInput() {
  Name real = g.getReal(op->getOperand(0));
  return needsBarrierBefore(op, g.traits) ? addBarrier(g, real) : real;
}

Name OpExporter::getUnrounded(Value value) {
  Operation *source = value.getDefiningOp();
  bool isRounded =
      isa_and_present<qnn::QuantizeOp, qnn::RequantizeOp>(source) &&
      value.hasOneUse();
  return g.getReal(isRounded ? source->getOperand(0) : value);
}

Name OpExporter::addStoredValue(const APFloat &stored) {
  Type type = op->getResult(0).getType();
  if (!qnn::isQuantized(type))
    return g.addScalar(stored.convertToDouble(), getPlainType(type));
  QuantParams params = QuantParams::of(type);
  std::vector<float> values;
  for (auto [scale, zeroPoint] : llvm::zip(params.scales, params.zeroPoints))
    values.push_back(static_cast<float>(
        (stored.convertToDouble() - static_cast<double>(zeroPoint)) * scale));
  return g.addChannelValues(values, params.axis,
                            cast<ShapedType>(type).getRank());
}

/// Handles the ops that work on stored integers. False for any other.
static bool exportStored(GraphBuilder &g, Operation *op) {
  Value result = op->getResult(0);
  if (auto constant = dyn_cast<qnn::ConstantOp>(op))
    g.setStored(result, g.addConstant(qnn::retypeElements(
                                          constant.getValue(),
                                          constant.getType().clone(getPlainType(
                                              constant.getType()))),
                                      ""));
  else if (isa<qnn::ReinterpretOp, qnn::RequireOp>(op))
    g.setStored(result, g.getStored(op->getOperand(0)));
  else if (isa<qnn::ShapeOfOp>(op))
    g.setStored(result, addShape(g, op->getOperand(0)));
  else
    return false;
  return true;
}

/// `numNodes` were in the graph before those of `op`.
static void setResult(GraphBuilder &g, Operation *op, Name real,
                      size_t numNodes) {
  if (needsBarrierAfter(op, g.traits))
    real = addBarrier(g, real);
  // The result may instead be a view of an operand, which others share.
  bool isOwn = g.graph.nodes.size() > numNodes &&
               g.graph.nodes.back().name == real &&
               g.graph.nodes.back().opType != "DequantizeLinear";
  g.setReal(op->getResult(0), isOwn ? g.nameLastNode() : real);
}

static LogicalResult exportOp(GraphBuilder &g, Operation *op) {
  if (auto window = dyn_cast<qnn::WindowOpInterface>(op);
      window && !window.getGeometry().channelsFirst)
    return op->emitOpError(
        "is channels-last; run qopt-to-qdq before exporting");
  // The loop has made it an input of its body.
  if (isa<qnn::LoopBeginOp>(op))
    return success();
  size_t numNodes = g.graph.nodes.size();
  if (std::optional<Name> restored = g.sourceNodes->restore(g, op)) {
    setResult(g, op, *restored, numNodes);
    return success();
  }
  if (exportStored(g, op))
    return success();
  auto [row, build] = findExport(op->getName());
  if (!row)
    return op->emitOpError("has no ONNX form");
  OpExporter exporter(g, op, row->opType);
  Name real = (*build)(exporter);
  if (exporter.hasFailed)
    return failure();
  setResult(g, op, real, numNodes);
  for (auto [result, name] :
       llvm::zip_equal(op->getResults().drop_front(), exporter.furtherResults))
    g.setReal(result, name);
  return success();
}

static StringRef getStem(Operation *op) {
  StringAttr name = qnn::getTensorName(op->getResult(0));
  if (auto source = op->getLoc()->findInstanceOf<NameLoc>(); source && !name)
    name = source.getName();
  return name && !name.empty() ? name : op->getName().stripDialect();
}

LogicalResult exportScope(GraphBuilder &g, const qnn::Scope &scope) {
  return success(llvm::all_of(scope.ops, [&](Operation *op) {
    g.setStem(getStem(op));
    return succeeded(exportOp(g, op));
  }));
}

} // namespace qopt::onnxio
