#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/ChannelMap.h"
#include "dialects/qnn/Elements.h"
#include "passes/lower/ElementwiseChain.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_HOISTELEMENTWISEPASS
#include "passes/lower/Passes.h.inc"

namespace {
using namespace lower;
using qnn::ChannelMap;
using qnn::getTensorType;

/// Ops that are moved above it also compute the elements that it drops.
bool isSmallCrop(Operation *op) {
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  if (!slice || !slice.getOffsets().empty() || !slice.getStrides().empty() ||
      !kernel::hasSizes(op) || !kernel::findSizes(slice))
    return false;
  Sizes before = getSizes(slice.getSource()), after = getSizes(slice);
  auto dropsFixedAmount = [](const Size &from, const Size &to) {
    return (from - to).isFixed();
  };
  return llvm::equal(before, after, dropsFixedAmount) &&
         2 * multiplyAll(after).estimate() > multiplyAll(before).estimate();
}

/// The reshapes, transposes and crops that a tensor goes through, while nothing
/// else reads it. The first is no reshape.
class Moves {
public:
  explicit Moves(Value tensor) {
    while (tensor.hasOneUse()) {
      Operation *op = *tensor.user_begin();
      if (op->getOperand(0) != tensor ||
          op->getBlock() != tensor.getParentBlock() ||
          !(isReshape(op) || isSmallCrop(op) || findNewAxes(op)))
        return;
      if (!ops.empty() || !isReshape(op))
        ops.push_back(op);
      tensor = op->getResult(0);
    }
  }

  bool empty() const { return ops.empty(); }
  Value getSource() const { return ops.front()->getOperand(0); }
  Value getResult() const { return ops.back()->getResult(0); }

  /// Gives the map of the source, from that of the result.
  std::optional<ChannelMap> undo(std::optional<ChannelMap> map) const {
    for (Operation *op : llvm::reverse(ops)) {
      ArrayRef<int64_t> before = getTensorType(op->getOperand(0)).getShape();
      ArrayRef<int64_t> after = getTensorType(op->getResult(0)).getShape();
      if (std::optional<qnn::Shape> axes = findNewAxes(op))
        map = map->transpose(*axes);
      else if (isReshape(op))
        map = map->reshape(after, before);
      else if (llvm::any_of(llvm::seq<int64_t>(after.size()), [&](int64_t i) {
                 return map->varies(i) && before[i] != after[i];
               }))
        map.reset();
      if (!map)
        break;
    }
    return map;
  }

  /// Moves `tensor`, which has the source's shape, in the same way.
  Value repeat(Builder &b, Value tensor) const {
    for (Operation *op : ops) {
      b.setLoc(op->getLoc());
      if (std::optional<qnn::Shape> axes = findNewAxes(op))
        tensor = buildTranspose(b, tensor, invertPermutationVector(*axes));
      else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
        tensor = buildSlice(b, tensor, slice.getStaticOffsets(),
                            getSizes(slice), slice.getStaticStrides());
      else
        tensor = buildReshape(b, tensor, getSizes(op->getResult(0)));
    }
    return tensor;
  }

private:
  SmallVector<Operation *> ops;
};

/// Rebuilds the chain that follows some moves on their source.
class Hoister {
public:
  /// The source is the result of a layer with `channels`.
  Hoister(const Moves &moves, int64_t channels)
      : moves(moves), chain(moves.getResult()), channels(channels) {}

  /// The furthest end that the chain can be moved up to, or null.
  Value findEnd() {
    if (chain.getEnds().empty())
      return nullptr;
    Value found;
    for (Operation *op : chain.getOps(chain.getEnds().back())) {
      if (!mapConstants(op))
        break;
      Value result = op->getResult(0);
      if (llvm::is_contained(chain.getEnds(), result) &&
          getTensorType(result).getElementTypeBitWidth() <=
              getTensorType(moves.getResult()).getElementTypeBitWidth())
        found = result;
    }
    return found;
  }

  void hoist(Value end) {
    Builder b(end.getLoc(), end.getDefiningOp());
    IRMapping hoisted;
    hoisted.map(moves.getResult(), moves.getSource());
    for (Operation *op : chain.getOps(end)) {
      b.setLoc(op->getLoc());
      hoisted.map(op->getResult(0),
                  isReshape(op)
                      ? hoisted.lookup(op->getOperand(0))
                      : rebuild(b, cast<linalg::GenericOp>(op), hoisted));
    }
    end.replaceAllUsesWith(
        buildReshape(b, moves.repeat(b, hoisted.lookup(end)), getSizes(end)));
    eraseWithProducers(end.getDefiningOp());
  }

private:
  /// Which element of `input` each channel of the source reads.
  std::optional<ChannelMap> mapToChannels(OpOperand &input) const {
    std::optional<Sizes> shape =
        findBroadcastShape(input, getSizes(moves.getResult()));
    ElementsAttr constant = qnn::getConstant(skipReshapes(input.get()));
    if (!shape || !shape->areFixed() || !constant ||
        constant.getNumElements() > channels)
      return std::nullopt;
    auto indices = llvm::seq(static_cast<int>(constant.getNumElements()));
    std::optional<ChannelMap> map = moves.undo(
        ChannelMap{shape->toShape(), {indices.begin(), indices.end()}});
    if (!map)
      return std::nullopt;
    // An epilogue reads an operand either at each channel, or at none.
    ArrayRef<int64_t> source = getTensorType(moves.getSource()).getShape();
    qnn::Shape full(source.size(), 1);
    for (size_t axis = source.size();
         axis-- > 0 && ShapedType::isStatic(source[axis]) &&
         ShapedType::getNumElements(full) < channels;)
      full[axis] = source[axis];
    if (ShapedType::getNumElements(full) != channels ||
        !llvm::equal(map->shape, full, std::less_equal<>()))
      return std::nullopt;
    return map->broadcast(full);
  }

  bool mapConstants(Operation *op) {
    auto isAtHand = [&](OpOperand *input) {
      if (chain.contains(input->get()) || findUniformValue(input->get()) ||
          maps.contains(input))
        return true;
      std::optional<ChannelMap> map = mapToChannels(*input);
      return map && maps.try_emplace(input, *map).second;
    };
    return isReshape(op) ||
           llvm::all_of(cast<linalg::GenericOp>(op).getDpsInputOperands(),
                        isAtHand);
  }

  Value buildConstant(Builder &b, OpOperand &input) const {
    if (TypedAttr value = findUniformValue(input.get()))
      return arith::ConstantOp::create(b, value);
    ElementsAttr constant = qnn::getConstant(skipReshapes(input.get()));
    ArrayRef<char> all = qnn::getRawBytes(constant);
    size_t size = all.size() / constant.getNumElements();
    const ChannelMap &map = maps.at(&input);
    SmallVector<char> bytes;
    for (int index : map.ids)
      llvm::append_range(bytes, all.slice(index * size, size));
    return arith::ConstantOp::create(
        b, qnn::makeElements(getTensorType(input.get()).clone(map.shape),
                             ArrayRef(bytes)));
  }

  Value rebuild(Builder &b, linalg::GenericOp op,
                const IRMapping &hoisted) const {
    auto inputs = llvm::map_to_vector(
        op.getDpsInputOperands(), [&](OpOperand *input) -> Value {
          return chain.contains(input->get()) ? hoisted.lookup(input->get())
                                              : buildConstant(b, *input);
        });
    auto copyBody = [&](Builder &inner, ValueRange elements) {
      IRMapping scalars;
      scalars.map(op.getRegionInputArgs(), elements);
      for (Operation &scalar : op.getBody()->without_terminator())
        inner.clone(scalar, scalars);
      return scalars.lookupOrDefault(op.getBody()->back().getOperand(0));
    };
    return buildElementwise(b, getSizes(moves.getSource()),
                            getElementTypeOrSelf(op.getResult(0)), inputs,
                            copyBody);
  }

  const Moves &moves;
  ElementwiseChain chain;
  int64_t channels;
  DenseMap<OpOperand *, ChannelMap> maps;
};

/// Whether any op was moved.
bool hoistTowards(Value result) {
  ElementwiseChain epilogue(result);
  Moves moves(epilogue.getEnds().empty() ? result : epilogue.getEnds().back());
  if (moves.empty())
    return false;
  Hoister hoister(moves, getTensorType(result).getShape().back());
  Value end = hoister.findEnd();
  if (end)
    hoister.hoist(end);
  return end != nullptr;
}

struct HoistElementwisePass final
    : impl::HoistElementwisePassBase<HoistElementwisePass> {
  void runOnOperation() override {
    SmallVector<Value> results;
    getOperation().walk([&](kernel::LayerOpInterface op) {
      // Attention takes over the transpose itself.
      if (!isa<kernel::AttentionOp>(op))
        llvm::append_range(results, op->getResults());
    });
    for (Value result : results)
      while (hoistTowards(result))
        ;
  }
};
} // namespace
} // namespace qopt
