#include "lib/onnx/PatternMatch.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Reshapes.h"
#include "lib/onnx/GraphBuilder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace qopt::onnxio {

bool isReversible(Operation *op) {
  if (auto reshape = dyn_cast_if_present<qnn::ReshapeOp>(op)) {
    ArrayRef<int64_t> shape = reshape.getInput().getType().getShape();
    return qnn::followsFromCount(shape) && !llvm::is_contained(shape, 0);
  }
  return isa_and_present<qnn::TransposeOp>(op);
}

namespace {

/// The real view of a quantized tensor counts as floats. For an argument, its
/// stored view counts as integers too.
bool fitsType(Value expected, Value actual) {
  RankedTensorType wanted = qnn::getTensorType(expected),
                   found = qnn::getTensorType(actual);
  Type element = wanted.getElementType();
  return wanted.getShape() == found.getShape() &&
         (element == found.getElementType() ||
          (qnn::isQuantized(found) &&
           (element.isF32() ||
            (isa<BlockArgument>(expected) && element == getPlainType(found)))));
}

Value skipConversions(Value value) {
  while (isa_and_present<qnn::QuantizeOp, qnn::DequantizeOp, qnn::RequantizeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The reversible op that alone reads an argument, or null.
Operation *findEdge(Value argument) {
  return isa<BlockArgument>(argument) && argument.hasOneUse() &&
                 isReversible(*argument.user_begin())
             ? *argument.user_begin()
             : nullptr;
}

bool isSameOp(Operation *wanted, Operation *found) {
  return found && wanted->getName() == found->getName() &&
         wanted->getNumOperands() == found->getNumOperands() &&
         wanted->getPropertiesAsAttribute() ==
             found->getPropertiesAsAttribute();
}

/// Whether the types leave it open if `op` broadcasts.
bool mayBroadcast(Operation *op) {
  return llvm::count_if(op->getOperands(), [](Value operand) {
           return !qnn::getTensorType(operand).hasStaticShape();
         }) > 1;
}

/// Whether `op` does the same to a quantized operand as to a plain one.
bool allowsOtherTypes(Operation *op) {
  return isa<qnn::ReinterpretOp>(op) ||
         (qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale &&
          !isa<qnn::RealAttributesOpInterface>(op));
}

class Matcher {
public:
  explicit Matcher(LocationAttr source) : source(source) {}

  bool match(Value expected, Value actual) {
    if (isa<BlockArgument>(expected))
      return fitsType(expected, actual) && bind(expected, actual);
    if (matched.contains({expected, actual}))
      return true;
    if (!fitsType(expected, actual) || !matchOps(expected, actual))
      return false;
    matched.insert({expected, actual});
    return true;
  }

  /// Tensors whose shape alone is read may be in another type.
  bool matchShapes() {
    while (!shapes.empty()) {
      auto [expected, actual] = shapes.pop_back_val();
      Value known = values.lookup(expected);
      if (known ? skipConversions(known) != skipConversions(actual)
                : !match(expected, actual))
        return false;
    }
    return true;
  }

  std::optional<MatchedInput> findInput(BlockArgument argument) const {
    if (Value value = values.lookup(argument))
      return MatchedInput{value};
    Operation *edge = findEdge(argument);
    Value value = edge ? values.lookup(edge->getResult(0)) : nullptr;
    if (!value)
      return std::nullopt;
    Operation *found = value.getDefiningOp();
    return isSameOp(edge, found) && fitsType(argument, found->getOperand(0))
               ? MatchedInput{found->getOperand(0)}
               : MatchedInput{value, edge};
  }

  /// What stands for another result than the one at `root`, or null. Unless it
  /// is matched already, it comes from an earlier op of the same node.
  Value matchFurther(Value expected, Operation *root) {
    for (Operation *op = root; op && !values.contains(expected);
         op = op->getPrevNode()) {
      if (op->getLoc() != root->getLoc() || op->getNumResults() != 1)
        continue;
      Matcher trial = *this;
      if (trial.match(expected, op->getResult(0)) && trial.matchShapes())
        *this = std::move(trial);
    }
    return values.lookup(expected);
  }

private:
  bool bind(Value expected, Value actual) {
    return values.try_emplace(expected, actual).first->second == actual;
  }

  bool matchOps(Value expected, Value actual) {
    Operation *wanted = expected.getDefiningOp(),
              *found = actual.getDefiningOp();
    if (ElementsAttr elements = qnn::getConstant(expected))
      return expected.getType() == actual.getType() &&
             qnn::getConstant(actual) &&
             qnn::getRawBytes(elements) ==
                 qnn::getRawBytes(qnn::getConstant(actual));
    if (llvm::any_of(wanted->getOperands(), findEdge))
      return bind(expected, actual);
    // Quantizing lets a selection work on the stored values.
    if (auto real = dyn_cast_if_present<qnn::DequantizeOp>(found);
        real && !isa<qnn::DequantizeOp>(wanted))
      return match(expected, real.getInput());
    if (!isSameOp(wanted, found) ||
        cast<OpResult>(expected).getResultNumber() !=
            cast<OpResult>(actual).getResultNumber())
      return false;
    // Ops that only look like the node may broadcast where it cannot.
    if (source && mayBroadcast(found) && found->getLoc() != Location(source))
      return false;
    if (isa<qnn::ShapeOfOp>(wanted)) {
      shapes.emplace_back(wanted->getOperand(0), found->getOperand(0));
      return true;
    }
    if (!allowsOtherTypes(found) &&
        wanted->getOperandTypes() != found->getOperandTypes())
      return false;
    values.try_emplace(expected, actual);
    return llvm::all_of_zip(
        wanted->getOperands(), found->getOperands(),
        [&](Value one, Value other) { return match(one, other); });
  }

  /// That of all the node's ops, or null if they may come from anywhere.
  LocationAttr source;
  DenseMap<Value, Value> values;
  DenseSet<std::pair<Value, Value>> matched;
  SmallVector<std::pair<Value, Value>> shapes;
};

} // namespace

std::optional<Match> matchPattern(Block &pattern, Value expected, Value actual,
                                  bool canBroadcast) {
  Operation *root = expected.getDefiningOp();
  if (!root || root->getNumOperands() == 0)
    return std::nullopt;
  // An edge alone would match any tensor, so it has to be the same reshape.
  if (Value input = root->getOperand(0); findEdge(input)) {
    auto reshape = actual.getDefiningOp<qnn::ReshapeOp>();
    if (!isSameOp(root, reshape) || !fitsType(input, reshape.getInput()))
      return std::nullopt;
  }
  Matcher matcher(canBroadcast ? LocationAttr()
                               : LocationAttr(actual.getLoc()));
  if (!matcher.match(expected, actual) || !matcher.matchShapes())
    return std::nullopt;
  Match match;
  for (Value result : pattern.getTerminator()->getOperands().drop_front()) {
    Value &found = match.furtherResults.emplace_back();
    if (!result.getDefiningOp() || qnn::getConstant(result))
      continue;
    // Otherwise the node's ops would be written beside it.
    found = matcher.matchFurther(result, actual.getDefiningOp());
    if (!found)
      return std::nullopt;
    if (!found.getDefiningOp() || found.getType() != result.getType())
      found = nullptr;
  }
  for (BlockArgument argument : pattern.getArguments()) {
    std::optional<MatchedInput> input = matcher.findInput(argument);
    if (!input)
      return std::nullopt;
    match.inputs.push_back(*input);
  }
  return match;
}

} // namespace qopt::onnxio
