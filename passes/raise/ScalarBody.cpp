#include "passes/raise/ScalarBody.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::raising {

/// Each entry of a table costs one fold of every op before it.
static constexpr int64_t kMaxTableSize = 1 << 20;
/// Bounds the recursion through a body.
static constexpr size_t kMaxBodySize = 1000;

ScalarBody::ScalarBody(linalg::LinalgOp op, Loops order)
    : op(op), order(std::move(order)), loopSizes(op.getStaticLoopRanges()) {
  classify();
}

ScalarBody::Scalar ScalarBody::getScalar(Value value) const {
  if (auto found = scalars.find(value); found != scalars.end())
    return found->second;
  return {llvm::SmallBitVector(order.size()),
          !isa<ShapedType>(value.getType()) &&
              matchPattern(value, m_Constant())};
}

void ScalarBody::classify() {
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    llvm::SmallBitVector loops(order.size());
    for (size_t loop : llvm::seq(order.size()))
      loops[loop] = op.getMatchingIndexingMap(operand).isFunctionOfDim(loop);
    scalars[op.getMatchingBlockArgument(operand)] = {loops, /*isKnown=*/false};
  }
  for (Operation &inner : op.getBlock()->without_terminator()) {
    Scalar scalar{llvm::SmallBitVector(order.size()),
                  inner.getNumResults() == 1 && inner.getNumRegions() == 0 &&
                      isMemoryEffectFree(&inner)};
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      scalar.loops.set(index.getDim());
    for (Value operand : inner.getOperands()) {
      scalar.loops |= getScalar(operand).loops;
      scalar.isKnown &= getScalar(operand).isKnown;
    }
    for (Value result : inner.getResults())
      scalars[result] = scalar;
  }
}

/// `known` holds the values found so far, at the iteration `indices`.
static Attribute evaluate(Value value, ArrayRef<int64_t> indices,
                          DenseMap<Value, Attribute> &known) {
  Attribute result = known.lookup(value);
  if (result || matchPattern(value, m_Constant(&result)))
    return result;
  Operation *op = value.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return IntegerAttr::get(index.getType(), indices[index.getDim()]);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return evaluate(operand, indices, known);
  });
  if (llvm::is_contained(operands, Attribute()))
    return nullptr;
  // A folder may change its op in place.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy.get()->fold(operands, folded)) || folded.size() != 1)
    return nullptr;
  if (auto same = dyn_cast<Value>(folded[0]))
    result = evaluate(same, indices, known);
  else
    result = cast<Attribute>(folded[0]);
  return known[value] =
             isa_and_present<FloatAttr, IntegerAttr>(result) ? result : nullptr;
}

ElementsAttr ScalarBody::tabulate(Value scalar) const {
  llvm::SmallBitVector varying = getScalar(scalar).loops;
  qnn::Shape shape;
  if (varying.any())
    for (int64_t loop : order)
      shape.push_back(varying[loop] ? loopSizes[loop] : 1);
  auto type = RankedTensorType::get(shape, scalar.getType());
  if (type.getNumElements() > kMaxTableSize)
    return nullptr;
  SmallVector<int64_t> strides = computeStrides(shape), indices(order.size());
  SmallVector<Attribute> entries;
  for (int64_t entry : llvm::seq(type.getNumElements())) {
    for (auto [loop, index] : llvm::zip(order, delinearize(entry, strides)))
      indices[loop] = index;
    DenseMap<Value, Attribute> known;
    entries.push_back(evaluate(scalar, indices, known));
    if (!entries.back())
      return nullptr;
  }
  return DenseElementsAttr::get(type, entries);
}

std::string ScalarBody::planOperand(BlockArgument argument, Step &step) {
  OpOperand *operand = op.getMatchingOpOperand(argument);
  std::optional<Loops> loops = getAxisLoops(op, *operand);
  if (!loops)
    return "an operand's axes are not each indexed by one loop";
  if (op.isDpsInit(operand) && op.getNumReductionLoops() > 0)
    return "it reads its own partial results";
  if (op.isScalar(operand) && !getSplat(operand->get()))
    return "it reads a scalar that is not a constant";
  step.rule = [=](Builder &b, ArrayRef<Value>) {
    return regroup(b, narrow(b, operand->get()), *loops, ungrouped(order));
  };
  return "";
}

Loops ScalarBody::getLongLoops(Value scalar) const {
  return llvm::filter_to_vector<4>(order, [&](int64_t loop) {
    return getScalar(scalar).loops[loop] && loopSizes[loop] > 1;
  });
}

std::optional<qnn::Shape> ScalarBody::listIndices(Value index,
                                                  int64_t size) const {
  auto table = getLongLoops(index).size() > 1
                   ? nullptr
                   : cast_if_present<DenseElementsAttr>(tabulate(index));
  if (!table)
    return std::nullopt;
  qnn::Shape indices(table.getValues<int64_t>());
  if (llvm::any_of(indices, [&](int64_t i) { return i < 0 || i >= size; }))
    return std::nullopt;
  return indices;
}

/// Takes indices that share no loop. One may be data; each of the others
/// follows from one loop at most.
std::string ScalarBody::planLookup(tensor::ExtractOp extract, Step &step) {
  constexpr const char *kObstacle =
      "its tensor.extract is not a gather along each axis in turn";
  Value table = extract.getTensor();
  if (!findTypeObstacle(table.getType()).empty() || scalars.contains(table))
    return kObstacle;
  struct Axis {
    Loops loops;
    /// Empty if they are data.
    qnn::Shape indices;
  };
  SmallVector<Axis> axes;
  llvm::SmallBitVector used(order.size());
  for (auto [index, size] :
       llvm::zip(extract.getIndices(), qnn::getTensorType(table).getShape())) {
    Axis &axis = axes.emplace_back(Axis{getLongLoops(index), {}});
    for (int64_t loop : axis.loops) {
      if (used[loop])
        return kObstacle;
      used.set(loop);
    }
    auto data = index.getDefiningOp<arith::IndexCastOp>();
    if (getScalar(index).isKnown) {
      std::optional<qnn::Shape> indices = listIndices(index, size);
      if (!indices)
        return kObstacle;
      axis.indices = std::move(*indices);
    } else if (data && step.operands.empty() &&
               data.getIn().getType().getIntOrFloatBitWidth() >= 32) {
      step.operands = {data.getIn()};
      foundLookup = true;
    } else {
      return kObstacle;
    }
  }

  step.rule = [=](Builder &b, ArrayRef<Value> x) {
    Value value = table;
    Loops loops;
    for (const Axis &axis : axes) {
      auto position = static_cast<int64_t>(loops.size());
      Loops added = axis.loops.empty() ? Loops{kNoLoop} : axis.loops;
      llvm::append_range(loops, added);
      int64_t size = qnn::getTensorType(value).getDimSize(position);
      if (llvm::equal(axis.indices, llvm::seq(size)))
        continue;
      Value indices =
          axis.indices.empty()
              ? regroup(b, x[0], order, ungrouped(added))
              : qnn::createConstant(b, b.getLoc(),
                                    b.getI64TensorAttr(axis.indices));
      if (qnn::getTensorType(indices).getRank() == 0)
        indices = qnn::createReshape(b, b.getLoc(), indices,
                                     qnn::Shape(added.size(), 1));
      value =
          qnn::create<qnn::GatherOp>(b, b.getLoc(), value, indices, position);
    }
    return regroup(b, value, loops, ungrouped(order));
  };
  return "";
}

std::string ScalarBody::planStep(Value scalar, Step &step) {
  if (getScalar(scalar).isKnown) {
    ElementsAttr table =
        isRaisableElement(scalar.getType()) ? tabulate(scalar) : nullptr;
    step.rule = [=](Builder &b, ArrayRef<Value>) {
      return qnn::createConstant(b, b.getLoc(), table);
    };
    return table ? ""
                 : "what it computes from its indices does not fold to a small "
                   "table";
  }
  if (!scalars.contains(scalar))
    return "it reads a scalar that is not a constant";
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    return planOperand(argument, step);
  Operation *inner = scalar.getDefiningOp();
  if (auto extract = dyn_cast<tensor::ExtractOp>(inner))
    return planLookup(extract, step);
  step = {inner->getOperands(), findScalarRule(inner)};
  return step.rule ? ""
                   : "qnn has no form of its '" +
                         inner->getName().getStringRef().str() + "'";
}

std::string ScalarBody::plan(Value scalar) {
  if (steps.contains(scalar))
    return "";
  if (scalars.size() > kMaxBodySize)
    return "its body is too long";
  Step step;
  if (std::string obstacle = planStep(scalar, step); !obstacle.empty())
    return obstacle;
  for (Value operand : step.operands)
    if (std::string obstacle = plan(operand); !obstacle.empty())
      return obstacle;
  steps[scalar] = std::move(step);
  return "";
}

Value ScalarBody::build(Builder &b, Value scalar) {
  if (Value built = tensors.lookup(scalar))
    return built;
  const Step &step = steps.at(scalar);
  Value tensor =
      step.rule(b, llvm::map_to_vector(step.operands, [&](Value operand) {
                  return build(b, operand);
                }));
  return tensors[scalar] = tensor;
}

} // namespace qopt::raising
