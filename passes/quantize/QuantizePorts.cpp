#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Weights.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_QUANTIZEPORTSPASS
#include "passes/quantize/Passes.h.inc"

namespace {
constexpr int kDefaultPortBits = 16;

Type choosePortType(Value value, std::optional<int> bits) {
  std::optional<qnn::RealRange> range = qnn::findSeenRange(value);
  if (!range || !range->isFinite()) {
    emitError(value.getLoc(), "an input or output needs a finite calibrated "
                              "range to be quantized");
    return nullptr;
  }
  qnn::QuantParams params = getSymmetricParams(range->getMagnitude(),
                                               bits.value_or(kDefaultPortBits));
  // Whole numbers, such as pixels, then stay exact.
  if (!bits)
    params.scales = {raiseToPowerOfTwo(params.getScale())};
  return params.toType(value.getContext());
}

/// Moves a quantize up to `input`, if only movements lie between them.
qnn::QuantizeOp hoistQuantize(Value input) {
  SmallVector<Operation *> movements;
  Operation *reader = qnn::getOnlyReader(input);
  for (;
       reader && !isa<qnn::RealAttributesOpInterface>(reader) &&
       qnn::getQuantizationRule(reader) == qnn::QuantizationRule::KeepsScale &&
       reader->getOperand(0) ==
           (movements.empty() ? input : movements.back()->getResult(0));
       reader = qnn::getOnlyReader(reader->getResult(0)))
    movements.push_back(reader);
  auto quantize = dyn_cast_if_present<qnn::QuantizeOp>(reader);
  if (!quantize || qnn::isPerAxis(quantize.getType()))
    return nullptr;
  if (movements.empty())
    return quantize;
  Type element = quantize.getType().getElementType();
  for (Operation *op : movements) {
    Value result = op->getResult(0);
    result.setType(qnn::getTensorType(result).clone(element));
    op->removeDiscardableAttr(qnn::kFloatReasonAttr);
  }
  quantize->replaceAllUsesWith(movements.back());
  quantize->moveBefore(movements.front());
  quantize.getInputMutable().assign(input);
  quantize.getResult().setType(qnn::getTensorType(input).clone(element));
  movements.front()->setOperand(0, quantize);
  return quantize;
}

LogicalResult convertInput(BlockArgument argument, const qnn::Recipe &recipe) {
  Value real = argument;
  if (!qnn::isFloatTensor(real)) {
    auto cast = dyn_cast_if_present<qnn::CastOp>(qnn::getOnlyReader(argument));
    if (!cast || !qnn::isFloatTensor(cast))
      return emitError(
          argument.getLoc(),
          "an input must be f32, or be cast to it, to be quantized");
    real = cast;
  }
  OpBuilder b(argument.getContext());
  Operation *quantize = recipe.inputBits ? nullptr : hoistQuantize(real);
  if (!quantize) {
    Type element = choosePortType(real, recipe.inputBits);
    if (!element)
      return failure();
    b.setInsertionPointAfterValue(real);
    Value stored = qnn::convertElements(b, real.getLoc(), real, element);
    quantize = stored.getDefiningOp();
    real.replaceAllUsesExcept(
        qnn::convertElements(b, real.getLoc(), stored, b.getF32Type()),
        quantize);
  }
  if (!recipe.rawInputs)
    return success();
  argument.setType(quantize->getResult(0).getType());
  quantize->getResult(0).replaceAllUsesWith(argument);
  quantize->erase();
  if (real != argument) {
    real.replaceAllUsesWith(argument);
    real.getDefiningOp()->erase();
  }
  return success();
}

LogicalResult convertOutput(OpOperand &output, const qnn::Recipe &recipe) {
  OpBuilder b(output.getOwner());
  Value real = output.get();
  Location loc = real.getLoc();
  Type type = real.getType();
  if (!qnn::isFloatTensor(real)) {
    auto cast = real.getDefiningOp<qnn::CastOp>();
    if (!cast || !qnn::isFloatTensor(cast.getInput()))
      return emitError(
          loc, "an output must be f32, or be cast from it, to be quantized");
    real = cast.getInput();
  }
  Type element = choosePortType(real, recipe.outputBits);
  if (!element)
    return failure();
  Value result = qnn::convertElements(b, loc, real, element);
  if (!recipe.rawOutputs) {
    result = qnn::convertElements(b, loc, result, b.getF32Type());
    result = b.createOrFold<qnn::CastOp>(loc, type, result);
  }
  output.set(result);
  return success();
}

LogicalResult convertPorts(func::FuncOp function) {
  qnn::Recipe recipe = qnn::Recipe::ofModel(function);
  bool convertsInputs =
      recipe.integerOnly || recipe.rawInputs || recipe.inputBits;
  bool convertsOutputs = recipe.rawOutputs || recipe.outputBits;
  if (!function.getBody().hasOneBlock() || !(convertsInputs || convertsOutputs))
    return success();
  Block &body = function.front();
  for (OpOperand &output : body.getTerminator()->getOpOperands())
    if (convertsOutputs && qnn::isReal(output.get()) &&
        failed(convertOutput(output, recipe)))
      return failure();
  for (BlockArgument argument : body.getArguments())
    if (convertsInputs && qnn::isReal(argument) && !argument.use_empty() &&
        failed(convertInput(argument, recipe)))
      return failure();
  qnn::eraseDeadOps(body);
  function.setType(FunctionType::get(function.getContext(),
                                     body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  return success();
}

struct QuantizePortsPass final
    : impl::QuantizePortsPassBase<QuantizePortsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(convertPorts(function)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
