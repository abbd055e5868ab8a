#include "dialects/qnn/Annotations.h"
#include "passes/train/Gradients.h"
#include "passes/train/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "passes/train/Passes.h.inc"

static bool isF32Tensor(Type type) {
  return isa<RankedTensorType>(type) && getElementTypeOrSelf(type).isF32();
}

/// Whether the rule for its kind of op leaves out this form.
static bool isExempt(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](qnn::ResizeOp resize) { return resize.getRegion().has_value(); })
      .Case([](qnn::GatherNdOp gather) { return gather.getBatchDims() > 0; })
      .Case<qnn::ScatterElementsOp, qnn::ScatterNdOp>([](auto scatter) {
        return scatter.getReduction() != qnn::Update::Replace &&
               scatter.getReduction() != qnn::Update::Add;
      })
      .Default(false);
}

const train::GradientRules::Rule *
train::GradientRules::find(Operation *op) const {
  auto found = rules.find(op->getName().getTypeID());
  return found == rules.end() || isExempt(op) ? nullptr : &found->second;
}

namespace {
using train::Expr;

/// The real tensors that change with `sources`.
DenseSet<Value> findVaried(Block &body, ArrayRef<Value> sources) {
  DenseSet<Value> varied(llvm::from_range, sources);
  for (Operation &op : body) {
    auto sized = dyn_cast<qnn::SizedOpInterface>(op);
    size_t numSizes = sized ? sized.getSizeOperands().size() : 0;
    if (llvm::none_of(op.getOperands().drop_back(numSizes),
                      [&](Value operand) { return varied.contains(operand); }))
      continue;
    for (Value result : op.getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type ||
          (!type.getElementType().isInteger() && type.getNumElements() > 0))
        varied.insert(result);
    }
  }
  return varied;
}

LogicalResult checkStatic(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc(), "cannot differentiate control flow");
  bool isStatic = true;
  qnn::forEachValue(function, [&](Value value) {
    auto type = dyn_cast<ShapedType>(value.getType());
    isStatic &= !type || type.hasStaticShape();
  });
  if (!isStatic)
    return emitError(function.getLoc(), "cannot differentiate dynamic shapes; "
                                        "run qopt-specialize-shapes");
  return success();
}

/// Walks a function from its end, and adds up what reaches each tensor.
class BackwardWalk {
public:
  BackwardWalk(func::FuncOp function, ArrayRef<Value> wrt)
      : b(function.getLoc(), function.front().getTerminator()),
        varied(findVaried(function.front(), wrt)) {
    train::addElementwiseGradients(rules);
    train::addLinearGradients(rules);
  }

  void add(Value value, Value gradient) {
    if (!varied.contains(value))
      return;
    Value &sum = gradients[value];
    sum = sum ? (Expr(b, sum) + gradient).value : gradient;
  }

  Value get(Value value) {
    Value sum = gradients.lookup(value);
    Expr own(b, value);
    return sum ? sum : own.filled(own.getShape(), 0).value;
  }

  /// False if a gradient arrives, and `op` has no rule.
  bool visit(Operation *op) {
    return op->hasTrait<qnn::PiecewiseConstant>() ||
           llvm::all_of(op->getResults(), [&](Value result) {
             return !gradients.contains(result) || pullBack(result);
           });
  }

private:
  bool pullBack(Value result) {
    Operation *op = result.getDefiningOp();
    const train::GradientRules::Rule *rule = rules.find(op);
    if (!rule || !isF32Tensor(result.getType()))
      return false;
    b.setLoc(op->getLoc());
    Expr y(b, result), dy(b, gradients.at(y.value));
    for (OpOperand &operand : op->getOpOperands()) {
      Expr x(b, operand.get());
      if (!varied.contains(x.value) ||
          (isa<qnn::SizedOpInterface>(op) && operand.getOperandNumber() > 0))
        continue;
      if (auto dx = (*rule)({op, operand.getOperandNumber(), x, y, dy}))
        add(x.value, dx->sumTo(x.getShape()).value);
    }
    return true;
  }

  ImplicitLocOpBuilder b;
  DenseSet<Value> varied;
  train::GradientRules rules;
  DenseMap<Value, Value> gradients;
};
} // namespace

FailureOr<SmallVector<Value>> buildGradients(func::FuncOp function,
                                             ArrayRef<Value> seeds,
                                             ArrayRef<Value> wrt,
                                             WithoutRule withoutRule) {
  Block &body = function.front();
  DenseSet<Value> varied = findVaried(body, wrt);
  auto isVaried = [&](Value value) { return varied.contains(value); };
  SmallVector<Operation *> expanded;
  for (Operation &op : body)
    if (op.getNumResults() == 1 && isVaried(op.getResult(0)) &&
        isF32Tensor(op.getResult(0).getType()) &&
        (!isa<qnn::ConvOp>(op) ||
         llvm::any_of(op.getOperands().drop_front(), isVaried)))
      expanded.push_back(&op);
  llvm::for_each(expanded, train::expandLayer);

  SmallVector<Operation *> ops(llvm::make_pointer_range(body));
  BackwardWalk walk(function, wrt);
  for (auto [result, seed] : llvm::zip(ops.back()->getOperands(), seeds))
    if (seed)
      walk.add(result, seed);
  for (Operation *op : llvm::reverse(ops)) {
    if (walk.visit(op))
      continue;
    if (withoutRule == WithoutRule::Fail)
      return emitError(op->getLoc())
             << "cannot differentiate '" << op->getName() << "'";
    emitWarning(op->getLoc())
        << "no gradient passes through '" << op->getName() << "'";
  }
  return llvm::map_to_vector(wrt, [&](Value value) { return walk.get(value); });
}

namespace {
struct ChosenPort {
  unsigned position;
  std::string name;
};

/// With no `wanted` names, all that suit.
FailureOr<std::vector<ChosenPort>> choosePorts(Location loc, TypeRange types,
                                               ArrayAttr attributes,
                                               ArrayRef<std::string> wanted,
                                               StringRef kind) {
  std::vector<ChosenPort> ports;
  for (auto [position, type] : llvm::enumerate(types)) {
    StringAttr own = attributes ? cast<DictionaryAttr>(attributes[position])
                                      .getAs<StringAttr>(qnn::kNameAttr)
                                : nullptr;
    std::string name = own ? own.str() : std::to_string(position);
    if (isF32Tensor(type) &&
        (wanted.empty() ? !StringRef(name).starts_with(kNextPrefix)
                        : llvm::is_contained(wanted, name)))
      ports.push_back({static_cast<unsigned>(position), name});
  }
  for (const std::string &name : wanted)
    if (llvm::none_of(
            ports, [&](const ChosenPort &port) { return port.name == name; }))
      return emitError(loc)
             << "there is no f32 " << kind << " '" << name << "'";
  return ports;
}

struct DifferentiatePass final
    : impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;

  LogicalResult differentiate(func::FuncOp function) {
    if (failed(checkStatic(function)))
      return failure();
    auto results = choosePorts(function.getLoc(), function.getResultTypes(),
                               function.getResAttrsAttr(), of, "result");
    auto arguments = choosePorts(function.getLoc(), function.getArgumentTypes(),
                                 function.getArgAttrsAttr(), wrt, "argument");
    if (failed(results) || failed(arguments))
      return failure();
    SmallVector<Value> seeds(function.getNumResults()), sources;
    for (const auto &[position, name] : *results)
      seeds[position] = train::appendArgument(
          function, function.getResultTypes()[position], "seed/" + name);
    for (const ChosenPort &argument : *arguments)
      sources.push_back(function.getArgument(argument.position));
    auto gradients =
        buildGradients(function, seeds, sources, WithoutRule::Fail);
    if (failed(gradients))
      return failure();
    for (auto [argument, gradient] : llvm::zip(*arguments, *gradients))
      train::appendResult(function, gradient, "gradient/" + argument.name);
    qnn::eraseDeadOps(function.front());
    return success();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic() && failed(differentiate(function)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
