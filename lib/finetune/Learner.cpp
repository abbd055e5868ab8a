#include "lib/finetune/Learner.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/Evaluator.h"
#include "passes/train/Expr.h"
#include "passes/train/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;

namespace qopt {

/// `unit`, broadcast to `shape`.
static std::vector<float> spreadUnits(ElementsAttr unit,
                                      ArrayRef<int64_t> shape) {
  qnn::Shape own(unit.getShapedType().getShape());
  own.insert(own.begin(), shape.size() - own.size(), 1);
  SmallVector<int64_t> strides = computeStrides(own);
  qnn::ElementsView<float> units(unit);
  std::vector<float> spread;
  for (int64_t i : llvm::seq(ShapedType::getNumElements(shape))) {
    int64_t source = 0;
    for (size_t axis = shape.size(); axis-- > 0; i /= shape[axis])
      source += i % shape[axis] % own[axis] * strides[axis];
    spread.push_back(units[source]);
  }
  return spread;
}

static bool areFinite(ArrayRef<float> values) {
  // No early exit, so that it vectorizes.
  unsigned others = 0;
  for (float value : values)
    others |= !std::isfinite(value);
  return others == 0;
}

/// Makes `function` take its variables and then its targets, and return each
/// variable's change.
static LogicalResult buildStep(func::FuncOp function,
                               ArrayRef<double> energies) {
  auto areObservers = llvm::map_to_vector(
      llvm::to_vector(function.getOps<qnn::VariableOp>()),
      [](qnn::VariableOp op) { return op.getSeen() != nullptr; });
  exposeVariables(function);
  SmallVector<Value> arguments(
      function.getArguments().take_back(areObservers.size()));
  SmallVector<Value> learned;
  for (auto [argument, isObserver] : llvm::zip(arguments, areObservers))
    if (!isObserver)
      learned.push_back(argument);

  Operation *end = function.front().getTerminator();
  ImplicitLocOpBuilder b(function.getLoc(), end);
  SmallVector<Value> seeds(end->getNumOperands());
  for (auto [i, energy] : llvm::enumerate(energies)) {
    train::Expr result(b, end->getOperand(i));
    Value target = train::appendArgument(function, result.value.getType(),
                                         "target/" + Twine(i));
    seeds[i] = ((result - target) * (1 / energy)).value;
  }
  auto gradients =
      buildGradients(function, seeds, learned, WithoutRule::WarnAndStop);
  if (failed(gradients))
    return failure();

  size_t nextObserver = energies.size(), nextGradient = 0;
  SmallVector<Value> changes;
  for (bool isObserver : areObservers)
    changes.push_back(isObserver ? end->getOperand(nextObserver++)
                                 : (*gradients)[nextGradient++]);
  end->setOperands(changes);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(
      b.getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
  qnn::eraseDeadOps(function.front());
  return success();
}

FailureOr<Learner> Learner::create(ModelPart block, ArrayRef<double> energies) {
  Learner learner;
  func::FuncOp function = getEntry(*block.module);
  for (auto op : function.getOps<qnn::VariableOp>()) {
    Tensor value = getVariableValue(op);
    Variable &variable = learner.variables.emplace_back(
        Variable{op.getKey().str(), value, value, std::nullopt});
    if (std::optional<ElementsAttr> unit = op.getUnit())
      variable.optimizer.emplace(spreadUnits(*unit, value.shape));
  }
  if (failed(buildStep(function, energies)) ||
      !(learner.code = block.compile()))
    return failure();
  learner.block = std::move(block);
  return learner;
}

LogicalResult Learner::step(ArrayRef<Tensor> inputs, ArrayRef<Tensor> targets,
                            float rate) {
  SmallVector<const void *> buffers;
  for (const Tensor &input : inputs)
    buffers.push_back(input.bytes.data());
  for (const Variable &variable : variables)
    buffers.push_back(variable.value.bytes.data());
  for (const Tensor &target : targets)
    buffers.push_back(target.bytes.data());
  for (const Variable &variable : variables)
    buffers.push_back(variable.change.bytes.data());
  if (failed(check(block.module->getContext(), code->run(buffers))))
    return failure();
  if (!llvm::all_of(variables, [](const Variable &variable) {
        return areFinite(getFloats(variable.change));
      })) {
    ++numSkipped;
    return success();
  }
  for (Variable &variable : variables) {
    if (variable.optimizer)
      variable.optimizer->step(
          reinterpret_cast<float *>(variable.value.bytes.data()),
          getFloats(variable.change).data(), rate);
    else
      std::swap(variable.value, variable.change);
  }
  return success();
}

VariableValues Learner::getValues() const {
  VariableValues values;
  for (const Variable &variable : variables)
    values.emplace(variable.key, variable.value);
  return values;
}

} // namespace qopt
