#include "passes/lower/ElementwiseChain.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Reshapes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::lower {

/// Bounds an epilogue, which a kernel repeats for each vector of its tile.
static constexpr size_t kMaxEpilogueOps = 128;

static bool isStorable(Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isF32() || element.isSignlessInteger(8) ||
         element.isSignlessInteger(16) || element.isSignlessInteger(32);
}

/// The 32-bit index with which `op` reads a constant list of integers, or null.
static Value findLookupIndex(Operation *op) {
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  if (!extract || extract.getIndices().size() != 1 ||
      !qnn::getConstant(extract.getTensor()) ||
      extract.getTensor().getType().getNumElements() == 0 ||
      !isStorable(extract) || extract.getType().isF32())
    return nullptr;
  auto cast = extract.getIndices().front().getDefiningOp<arith::IndexCastOp>();
  return cast && cast->getBlock() == op->getBlock() &&
                 cast.getIn().getType().isInteger(32)
             ? cast.getIn()
             : nullptr;
}

static bool onlyIndexesLookups(Operation *op) {
  return isa<arith::IndexCastOp>(op) &&
         llvm::all_of(op->getUsers(), findLookupIndex);
}

/// It must be pure, as vectors also compute on the lanes beyond a row's end.
static bool suitsEpilogue(Operation &op) {
  auto isAtHand = [&](Value value) {
    return value.getParentBlock() == op.getBlock() ||
           matchPattern(value, m_Constant());
  };
  if (findLookupIndex(&op))
    return true;
  if (onlyIndexesLookups(&op) || isa<linalg::YieldOp>(op))
    return llvm::all_of(op.getOperands(), isAtHand);
  auto isNumber = std::mem_fn(&Type::isIntOrFloat);
  return isPure(&op) &&
         (OpTrait::hasElementwiseMappableTraits(&op) ||
          isa<arith::ConstantOp, kernel::QuantizeOp, kernel::DequantizeOp,
              kernel::RequantizeOp>(op)) &&
         llvm::all_of(op.getResultTypes(), isNumber) &&
         llvm::all_of(op.getOperandTypes(), isNumber) &&
         llvm::all_of(op.getOperands(), isAtHand);
}

TypedAttr findUniformValue(Value value) {
  TypedAttr constant;
  if (!matchPattern(skipReshapes(value), m_Constant(&constant)))
    return nullptr;
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    return splat.getSplatValue<TypedAttr>();
  return isa<ShapedType>(constant.getType()) ? nullptr : constant;
}

std::optional<Sizes> findBroadcastShape(OpOperand &operand,
                                        const Sizes &shape) {
  auto generic = cast<linalg::GenericOp>(operand.getOwner());
  AffineMap map = generic.getMatchingIndexingMap(&operand);
  auto type = dyn_cast<RankedTensorType>(operand.get().getType());
  if (!type || !isStorable(operand.get()) ||
      !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  SmallVector<unsigned> varying;
  for (AffineExpr index : map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      varying.push_back(loop.getPosition());
  if (!llvm::is_sorted(varying))
    return std::nullopt;

  Sizes loops = kernel::getLoopSizes(generic);
  Sizes own(loops.size(), Size(1));
  for (unsigned loop : varying)
    own[loop] = loops[loop];
  if (multiplyAll(own) != kernel::getCount(operand.get()))
    return std::nullopt;
  return qnn::reshapeBroadcast(own, loops, shape);
}

/// Whether `op` is a generic that can be computed at each position of `shape`.
static bool worksInPlace(Operation *op, const Sizes &shape) {
  auto generic = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!generic || generic.getNumResults() != 1 || !kernel::hasSizes(generic) ||
      !generic.isAllParallelLoops() ||
      !generic.getIndexingMapsArray().back().isIdentity() ||
      generic.payloadUsesValueFromOperand(generic.getDpsInitOperand(0)) ||
      !isStorable(generic.getResult(0)) ||
      kernel::getCount(generic.getResult(0)) != multiplyAll(shape))
    return false;
  return llvm::all_of(*generic.getBody(), suitsEpilogue) &&
         llvm::all_of(generic.getDpsInputOperands(), [&](OpOperand *input) {
           return findUniformValue(input->get()) ||
                  findBroadcastShape(*input, shape);
         });
}

static size_t countScalarOps(Operation *op) {
  return isReshape(op) ? 0 : op->getRegion(0).front().getOperations().size();
}

ElementwiseChain::ElementwiseChain(Value source)
    : source(source), members{source} {
  Sizes shape = getSizes(source);
  Block *block = source.getParentBlock();
  SmallVector<OpOperand *> open(llvm::make_pointer_range(source.getUses()));
  auto isElsewhere = [&](OpOperand *use) {
    return use->getOwner()->getBlock() != block;
  };
  size_t size = 0;
  while (!open.empty() && llvm::none_of(open, isElsewhere)) {
    Operation *op = (*llvm::min_element(open, [](OpOperand *a, OpOperand *b) {
                      return a->getOwner()->isBeforeInBlock(b->getOwner());
                    }))->getOwner();
    if (!isReshape(op) && !worksInPlace(op, shape))
      return;
    auto isInside = [&](OpOperand &use) { return members.contains(use.get()); };
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      for (OpOperand &use :
           llvm::make_filter_range(op->getOpOperands(), isInside))
        if (generic.isDpsInit(&use) || findBroadcastShape(use, shape) != shape)
          return;
    if ((size += countScalarOps(op)) > kMaxEpilogueOps)
      return;
    llvm::erase_if(open, [&](OpOperand *use) { return use->getOwner() == op; });
    Value result = op->getResult(0);
    if (open.empty() && !isReshape(op))
      ends.push_back(result);
    members.insert(result);
    ops.push_back(op);
    llvm::append_range(open, llvm::make_pointer_range(result.getUses()));
  }
}

ArrayRef<Operation *> ElementwiseChain::getOps(Value end) const {
  return {ops.begin(), std::next(llvm::find(ops, end.getDefiningOp()))};
}

namespace {
class ScalarChainBuilder {
public:
  ScalarChainBuilder(Builder &b, Sizes shape, const DenseSet<Value> &members,
                     ElementwiseChain::Reader read)
      : b(b), shape(std::move(shape)), members(members), read(read) {}

  /// For a tensor of full size.
  Value getElement(Value tensor) {
    if (Value known = elements.lookup(tensor))
      return known;
    Operation *op = tensor.getDefiningOp();
    Value element;
    if (!members.contains(tensor) && !isWorthRepeating(tensor))
      element = read(tensor, shape);
    else if (isReshape(op))
      element = getElement(op->getOperand(0));
    else
      element = copyBody(cast<linalg::GenericOp>(op));
    return elements[tensor] = element;
  }

  DenseMap<Value, Value> elements;

private:
  /// Whether the kernel would read no more bytes by computing `tensor` itself.
  bool isWorthRepeating(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!tensor.hasOneUse() || isReshape(op))
      return tensor.hasOneUse();
    if (!worksInPlace(op, shape) ||
        (repeated += countScalarOps(op)) > kMaxEpilogueOps)
      return false;
    int64_t bytes = 0;
    for (Value input : cast<linalg::GenericOp>(op).getInputs())
      if (isa<ShapedType>(input.getType()) &&
          kernel::getCount(input) == multiplyAll(shape))
        bytes += kernel::getBytes(input).estimate();
    return bytes <= kernel::getBytes(tensor).estimate();
  }

  Value getInput(OpOperand &input) {
    if (TypedAttr value = findUniformValue(input.get()))
      return arith::ConstantOp::create(b, value);
    Sizes broadcast = *findBroadcastShape(input, shape);
    return shape == broadcast ? getElement(input.get())
                              : read(input.get(), broadcast);
  }

  Value copyBody(linalg::GenericOp generic) {
    IRMapping mapping;
    for (OpOperand *input : generic.getDpsInputOperands())
      if (generic.payloadUsesValueFromOperand(input))
        mapping.map(generic.getMatchingBlockArgument(input), getInput(*input));
    auto get = [&](Value scalar) {
      if (!mapping.contains(scalar))
        b.clone(*scalar.getDefiningOp(), mapping);
      return mapping.lookup(scalar);
    };
    for (Operation &op : generic.getBody()->without_terminator()) {
      if (Value index = findLookupIndex(&op)) {
        mapping.map(
            op.getResult(0),
            kernel::LookupOp::create(b, op.getResult(0).getType(), get(index),
                                     qnn::getConstant(op.getOperand(0))));
      } else if (!onlyIndexesLookups(&op)) {
        llvm::for_each(op.getOperands(), get);
        b.clone(op, mapping);
      }
    }
    return get(generic.getBody()->getTerminator()->getOperand(0));
  }

  Builder &b;
  Sizes shape;
  const DenseSet<Value> &members;
  ElementwiseChain::Reader read;
  size_t repeated = 0;
};
} // namespace

Value ElementwiseChain::buildScalar(Builder &b, Value end, Value element,
                                    Reader read) const {
  ScalarChainBuilder builder(b, getSizes(source), members, read);
  builder.elements[source] = element;
  return builder.getElement(end);
}

} // namespace qopt::lower
