#include "dialects/kernel/Sizes.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/OpenSizes.h"
#include "dialects/qnn/Reshapes.h"
#include "dialects/qnn/Softmax.h"
#include "passes/lower/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSEATTENTIONPASS
#include "passes/lower/Passes.h.inc"

namespace {
using kernel::getSizes;

size_t getRank(Value tensor) { return qnn::getTensorType(tensor).getRank(); }
Sizes getBatch(Value matrices) {
  return getSizes(matrices).view().drop_back(2);
}
Sizes getMatrix(Value matrices) {
  return getSizes(matrices).view().take_back(2);
}

/// Says what shape a new op gives.
Value withSizes(Value result, const Sizes &shape) {
  qnn::noteSizes(result, shape);
  return result;
}

Value reshapeTo(OpBuilder &b, Value tensor, const Sizes &shape) {
  while (getSizes(tensor) != shape && tensor.getDefiningOp<qnn::ReshapeOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (getSizes(tensor) == shape)
    return tensor;
  if (shape.areFixed())
    return qnn::createReshape(b, tensor.getLoc(), tensor, shape.toShape());
  return withSizes(
      qnn::ReshapeOp::create(b, tensor.getLoc(), tensor.getType(), tensor),
      shape);
}

/// Whether `op` changes only the axes before the last two.
bool keepsMatrices(qnn::ReshapeOp op) {
  return op && op.getType().getRank() >= 2 &&
         getMatrix(op.getInput()) == getMatrix(op);
}

/// A tensor, and the leading axes of the scores that it broadcasts to.
struct Operand {
  /// Its own shape, if the scores had the leading axes `target`.
  std::optional<Sizes> findShapeFor(const Sizes &target) const {
    Sizes own = getSizes(tensor);
    own.insert(own.begin(), batch.size() + 2 - own.size(), 1);
    std::optional<Sizes> shape =
        qnn::reshapeBroadcast(own.view().drop_back(2), batch, target);
    if (shape)
      llvm::append_range(*shape, own.view().take_back(2));
    return shape;
  }

  Value tensor;
  Sizes batch;
  /// For a mask that is true where scores are hidden.
  bool isNegated = false;
};

/// Works back from a result to the two products.
class Match {
public:
  static std::optional<Match> find(Value result) {
    Match match;
    Value scores = match.takeWeighting(result);
    if (!scores || !match.takeScores(scores) || !match.chooseBatch())
      return std::nullopt;
    return match;
  }

  Operand query, key, value;
  /// The last to apply is first.
  SmallVector<Operand> masks;
  /// The leading axes that suit all of those.
  Sizes batch;
  float scale = 1;
  std::optional<float> fill;
  Type weightsType;
  bool isSafe = false;
  qnn::MatMulOp scoring;

private:
  /// The matmul whose real result is `result`, if the op can do its work.
  static qnn::MatMulOp findProduct(Value result) {
    auto real = result.getDefiningOp<qnn::DequantizeOp>();
    auto op = (real ? real.getInput() : result).getDefiningOp<qnn::MatMulOp>();
    if (!op || (real && !(op->hasOneUse() && qnn::returnsAccumulator(op))))
      return nullptr;
    auto fits = [](Value operand) {
      RankedTensorType type = qnn::getTensorType(operand);
      return kernel::findSizes(operand) && !kernel::isEmpty(operand) &&
             !qnn::isPerAxis(type) &&
             (!qnn::isQuantized(type) || qnn::QuantParams::of(type).width <= 8);
    };
    return llvm::all_of(op.getOperands(), fits) ? op : nullptr;
  }

  /// For a float product of values that were rounded to 16 bits, those.
  static std::pair<Value, Value> findOperands(qnn::MatMulOp op) {
    auto lhs = op.getLhs().getDefiningOp<qnn::DequantizeOp>();
    auto rhs = op.getRhs().getDefiningOp<qnn::DequantizeOp>();
    if (lhs && rhs && lhs->hasOneUse() &&
        qnn::QuantParams::of(lhs.getInput()).width > 8 &&
        qnn::AttentionOp::suitsProduct(lhs.getInput().getType(),
                                       rhs.getInput().getType(),
                                       lhs.getType().getShape().back()))
      return {lhs.getInput(), rhs.getInput()};
    return {op.getLhs(), op.getRhs()};
  }

  Value skipGuard(Value result) {
    Value guarded = qnn::matchNanGuard(result);
    isSafe |= guarded != nullptr;
    return guarded ? guarded : result;
  }

  /// Gives the scores of the softmax, or null.
  Value takeWeighting(Value result) {
    auto division = skipGuard(result).getDefiningOp<qnn::DivOp>();
    qnn::MatMulOp product = findProduct(division ? division.getLhs() : result);
    if (!product)
      return nullptr;
    auto [weights, values] = findOperands(product);
    value = {values, getBatch(product)};
    if (getBatch(weights) != value.batch)
      return nullptr;
    if (division) {
      if (qnn::isQuantized(weights.getType())) {
        auto round = weights.getDefiningOp<qnn::QuantizeOp>();
        weightsType = qnn::getTensorType(weights).getElementType();
        if (!round || !weights.hasOneUse() ||
            !qnn::AttentionOp::suitsWeights(weightsType))
          return nullptr;
        weights = round.getInput();
      }
      return division.getLhs().hasOneUse()
                 ? qnn::matchUndividedSoftmax({weights, division.getRhs()})
                 : nullptr;
    }
    while (weights.hasOneUse() &&
           keepsMatrices(weights.getDefiningOp<qnn::ReshapeOp>()))
      weights = weights.getDefiningOp()->getOperand(0);
    auto softmax = skipGuard(weights).getDefiningOp<qnn::SoftmaxOp>();
    bool fits = softmax && weights.hasOneUse() &&
                softmax.getInput().hasOneUse() &&
                softmax.getAxis() + 1 == getRank(weights);
    return fits ? softmax.getInput() : Value();
  }

  /// Whether `scores` come from a product, by ops that nothing else reads.
  bool takeScores(Value scores, bool mayMask = true, int depth = 0) {
    constexpr int kMaxDepth = 8;
    Operation *op = scores.getDefiningOp();
    if (!op || depth > kMaxDepth || (depth > 0 && !scores.hasOneUse()))
      return false;
    if ((scoring = findProduct(scores))) {
      auto [queries, keys] = findOperands(scoring);
      query = {queries, getBatch(scores)};
      key = {keys, getBatch(scores)};
      // Scaling the keys would be a pass over a decoder's whole cache.
      auto scaled = keys.getDefiningOp<qnn::MulOp>();
      if (Match rest = *this; scaled && qnn::isFloatTensor(keys) &&
                              getRank(scaled.getRhs()) == 0 &&
                              rest.takeFactor(scaled.getLhsMutable())) {
        scale = rest.scale;
        key.tensor = scaled.getLhs();
      }
      return true;
    }
    if (keepsMatrices(dyn_cast<qnn::ReshapeOp>(op)))
      return takeScores(op->getOperand(0), mayMask, depth + 1);
    for (OpOperand &use : op->getOpOperands()) {
      Match rest = *this;
      bool scales = isa<qnn::MulOp, qnn::DivOp>(op);
      if (use.get().getType() == scores.getType() &&
          getSizes(use.get()) == getSizes(scores) &&
          (scales ? rest.takeFactor(use) : mayMask && rest.takeMask(use)) &&
          rest.takeScores(use.get(), !scales, depth + 1)) {
        *this = rest;
        return true;
      }
    }
    return false;
  }

  bool takeFactor(OpOperand &scores) {
    Operation *op = scores.getOwner();
    std::optional<float> number =
        qnn::getUniformFloat(op->getOperand(1 - scores.getOperandNumber()));
    if (!number || (isa<qnn::DivOp>(op) && scores.getOperandNumber() != 0))
      return false;
    scale = isa<qnn::DivOp>(op) ? scale / *number : scale * *number;
    return std::isnormal(scale);
  }

  bool takeMask(OpOperand &scores) {
    Operation *op = scores.getOwner();
    unsigned position = scores.getOperandNumber();
    if (isa<qnn::AddOp>(op)) {
      masks.push_back({op->getOperand(1 - position), getBatch(scores.get())});
      return true;
    }
    auto where = dyn_cast<qnn::WhereOp>(op);
    std::optional<float> hidden =
        where ? qnn::getUniformFloat(op->getOperand(3 - position))
              : std::nullopt;
    if (!hidden || fill.value_or(*hidden) != *hidden)
      return false;
    fill = hidden;
    masks.push_back(
        {where.getCondition(), getBatch(scores.get()), position == 2});
    return true;
  }

  /// Exporters merge and split the axes of batch and heads. The most axes let
  /// the kernel read the heads in place.
  bool chooseBatch() {
    SmallVector<Operand> all = {query, key, value};
    llvm::append_range(all, masks);
    auto batches = llvm::map_to_vector(all, std::mem_fn(&Operand::batch));
    if (auto merge = value.tensor.getDefiningOp<qnn::ReshapeOp>();
        keepsMatrices(merge) && getBatch(merge) == value.batch &&
        !merge.getInput().getDefiningOp<qnn::BroadcastOp>())
      batches.insert(batches.begin(), getBatch(merge.getInput()));
    auto countAxes = [](const Sizes &shape) {
      return shape.size() - llvm::count(shape, 1);
    };
    llvm::stable_sort(batches, [&](const Sizes &a, const Sizes &b) {
      return countAxes(a) > countAxes(b);
    });
    auto *found = llvm::find_if(batches, [&](const Sizes &target) {
      return llvm::all_of(all, [&](const Operand &operand) {
        return operand.findShapeFor(target).has_value();
      });
    });
    if (found != batches.end())
      batch = *found;
    return found != batches.end();
  }
};

/// Applies `move` above the rounding and scaling that give `tensor`, where it
/// can cancel other moves.
Value moveEarly(OpBuilder &b, Value tensor, function_ref<Value(Value)> move) {
  Operation *op = tensor.getDefiningOp();
  bool commutes = isa_and_present<qnn::QuantizeOp>(op) ||
                  (isa_and_present<qnn::MulOp, qnn::DivOp>(op) &&
                   op->getOperand(0).getType() == tensor.getType() &&
                   getRank(op->getOperand(1)) == 0);
  if (!commutes || tensor.hasNUsesOrMore(2))
    return move(tensor);
  Value moved = moveEarly(b, op->getOperand(0), move);
  Operation *copy = b.clone(*op);
  copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  copy->setOperand(0, moved);
  return withSizes(copy->getResult(0), getSizes(moved));
}

Value untranspose(OpBuilder &b, Value matrices) {
  return moveEarly(b, matrices, [&](Value source) {
    auto reshape = source.getDefiningOp<qnn::ReshapeOp>();
    Sizes shape = getSizes(source);
    std::swap(shape.end()[-1], shape.end()[-2]);
    if (keepsMatrices(reshape))
      return reshapeTo(b, untranspose(b, reshape.getInput()), shape);
    return withSizes(qnn::swapLastAxes(b, source.getLoc(), source), shape);
  });
}

/// The heads of which `heads` has several copies in a row, or else `heads`.
Value skipRepeats(OpBuilder &b, Value heads) {
  auto merge = heads.getDefiningOp<qnn::ReshapeOp>();
  auto repeat = keepsMatrices(merge)
                    ? merge.getInput().getDefiningOp<qnn::BroadcastOp>()
                    : nullptr;
  if (!repeat || getRank(heads) < 3 || getRank(repeat) != getRank(heads) + 1)
    return heads;
  Sizes single = getSizes(repeat), merged = getSizes(heads);
  single.end()[-3] = 1;
  if (getSizes(repeat.getInput()) != single ||
      single.view().drop_back(4) != merged.view().drop_back(3) ||
      !merged.end()[-3].isFixed())
    return heads;
  single.erase(single.end() - 3);
  return reshapeTo(b, repeat.getInput(), single);
}

/// Moves a quantize of `result` below the reshapes and transposes after it,
/// which the kernel then takes over first.
void delayRounding(Value result) {
  auto round = dyn_cast_if_present<qnn::QuantizeOp>(qnn::getOnlyReader(result));
  while (round && round->hasOneUse() && !qnn::isPerAxis(round.getType()) &&
         isa<qnn::ReshapeOp, qnn::TransposeOp>(*round->user_begin())) {
    Operation *move = *round->user_begin();
    Value moved = move->getResult(0), real = round.getInput();
    move->setOperand(0, real);
    moved.replaceAllUsesWith(round);
    qnn::noteSizes(round, getSizes(moved));
    moved.setType(qnn::getTensorType(moved).clone(getElementTypeOrSelf(real)));
    round.getInputMutable().assign(moved);
    round->moveAfter(move);
  }
}

void fuse(Value result, const Match &match) {
  OpBuilder b(result.getDefiningOp());
  Location loc = match.scoring->getLoc();
  auto reshape = [&](const Operand &operand) {
    return reshapeTo(b, operand.tensor, *operand.findShapeFor(match.batch));
  };
  // Some operand must keep the full number of heads.
  bool hasAllQueries =
      match.query.findShapeFor(match.batch)->view().drop_back(2) ==
      match.batch.view();
  auto share = [&](const Operand &heads) {
    return moveEarly(b, heads.tensor, [&](Value source) {
      source = reshape({source, heads.batch});
      return hasAllQueries ? skipRepeats(b, source) : source;
    });
  };
  SmallVector<Value> masks;
  for (const Operand &mask : llvm::reverse(match.masks)) {
    masks.push_back(reshape(mask));
    if (mask.isNegated)
      masks.back() = withSizes(qnn::NotOp::create(b, loc, masks.back()),
                               getSizes(masks.back()));
  }
  Value query = moveEarly(b, match.query.tensor, [&](Value source) {
    return reshape({source, match.query.batch});
  });
  Value key = share({untranspose(b, match.key.tensor), match.key.batch});
  Value value = share(match.value);
  Value fused = qnn::createWithElementType<qnn::AttentionOp>(
      b, loc, b.getF32Type(), query, key, value, masks,
      b.getF32FloatAttr(match.scale),
      match.fill ? b.getF32FloatAttr(*match.fill) : nullptr,
      match.weightsType ? TypeAttr::get(match.weightsType) : nullptr,
      match.isSafe ? b.getUnitAttr() : nullptr);
  Sizes shape = match.batch;
  llvm::append_range(shape, getMatrix(result));
  fused = reshapeTo(b, withSizes(fused, shape), getSizes(result));
  qnn::moveIdentity(result, fused);
  result.replaceAllUsesWith(fused);
  delayRounding(fused);
}

struct FuseAttentionPass final
    : impl::FuseAttentionPassBase<FuseAttentionPass> {
  using Base::Base;

  bool suitsKernel(const Match &match) const {
    auto fits = [&](const Size &width) {
      return width.isFixed() && width.get() <= maxWidth;
    };
    Sizes keys = getMatrix(match.key.tensor);
    return fits(keys[0]) && fits(getMatrix(match.value.tensor)[1]) &&
           (!keys[1].isFixed() || keys[1].get() >= minKeys);
  }

  void runOnOperation() override {
    getOperation().walk([&](func::FuncOp function) {
      for (Block &block : function) {
        if (!llvm::all_of(llvm::make_pointer_range(block), kernel::hasSizes))
          continue;
        // Backwards, so that a match takes the guard after its division too.
        for (Operation *op :
             llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
          if (isOpTriviallyDead(op)) {
            op->erase();
            continue;
          }
          std::optional<Match> match =
              isa<qnn::MatMulOp, qnn::DivOp, qnn::WhereOp>(op)
                  ? Match::find(op->getResult(0))
                  : std::nullopt;
          if (match && suitsKernel(*match)) {
            fuse(op->getResult(0), *match);
            op->erase();
          }
        }
        qnn::eraseDeadOps(block);
      }
    });
  }
};
} // namespace
} // namespace qopt
