#include "passes/lower/InferSizes.h"

#include "dialects/qnn/OpenSizes.h"
#include "dialects/qnn/RangeAnalysis.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {
namespace {

class SizeInference {
public:
  explicit SizeInference(Assumptions &assume)
      : assume(assume), entries(found.shapes, &assume) {}

  InferredSizes run(Block &body) {
    ArrayRef<Size> dims = assume.dims;
    for (Value argument : body.getArguments()) {
      size_t rank = qnn::getTensorType(argument).getRank();
      found.shapes[argument] = dims.take_front(rank);
      dims = dims.drop_front(rank);
    }
    for (Value argument : body.getArguments())
      record(argument, of(argument));
    for (Operation &op : body) {
      if (assume.isStale())
        break;
      if (op.getNumResults() == 0)
        continue;
      assume.setSource(op.getLoc());
      Sizes shape = isSettled(&op)
                        ? Sizes(qnn::getTensorType(op.getResult(0)).getShape())
                        : infer(&op);
      for (Value result : op.getResults())
        record(result, shape);
    }
    return std::move(found);
  }

private:
  Sizes of(Value value) const { return found.shapes.at(value); }

  bool isSettled(Operation *op) const {
    auto sized = dyn_cast<qnn::SizedOpInterface>(op);
    return qnn::getTensorType(op->getResult(0)).hasStaticShape() &&
           llvm::all_of(op->getOperands(),
                        [](Value operand) {
                          return qnn::getTensorType(operand).hasStaticShape();
                        }) &&
           (!sized || llvm::all_of(sized.getSizeOperands(), qnn::isKnown));
  }

  void record(Value value, const Sizes &shape) {
    for (auto [size, declared] :
         llvm::zip(shape, qnn::getTensorType(value).getShape()))
      if (!ShapedType::isDynamic(declared))
        assume.requireEqual(size, declared);
    // A tensor that is always empty has no buffer to carry its other sizes.
    if (llvm::is_contained(shape, 0))
      fixAll(shape);
    found.shapes[value] = shape;
  }

  void fixAll(ArrayRef<Size> sizes) {
    for (const Size &size : sizes)
      assume.fix(size);
  }

  /// Fixes all that the result of `op` depends on. If nothing is open, the
  /// types have the shape, or lowering will say why they cannot.
  Sizes giveUp(Operation *op) {
    llvm::SetVector<Value> sources(llvm::from_range, op->getOperands());
    for (size_t i = 0; i < sources.size(); ++i) {
      fixAll(of(sources[i]));
      Operation *producer = sources[i].getDefiningOp();
      if (producer && of(sources[i]).areFixed())
        sources.insert_range(producer->getOperands());
    }
    if (!assume.isStale())
      fixAll(Sizes(assume.dims));
    Sizes shape;
    for (int64_t size : qnn::getTensorType(op->getResult(0)).getShape())
      shape.push_back(ShapedType::isDynamic(size) ? 1 : size);
    return shape;
  }

  Sizes broadcast(Sizes a, Sizes b) {
    if (a.size() < b.size())
      std::swap(a, b);
    for (auto [size, other] : llvm::zip(llvm::reverse(a), llvm::reverse(b)))
      size = assume.broadcast(size, other);
    return a;
  }

  Sizes infer(Operation *op) {
    using namespace qnn;
    return llvm::TypeSwitch<Operation *, Sizes>(op)
        .Case<ConvOp, DenseOp, MatMulOp, WindowOpInterface, ReshapeOp,
              DynamicReshapeOp, PadOp, ConcatOp, BroadcastOp, TileOp, ExtendOp,
              ResizeOp, RangeOp, GatherOp, GatherElementsOp, GatherNdOp, TopKOp,
              BatchNormOp, SliceOp, DynamicSliceOp, ScatterElementsOp,
              ScatterNdOp, RandomOp, RecurrentOp, GridSampleOp, RoiAlignOp,
              SuppressOp>([&](auto known) { return visit(known); })
        .Case([&](ShapeOfOp shape) {
          return Sizes{shape.getInput().getType().getRank()};
        })
        .Case<LookupOp, RequireOp>([&](auto) { return of(op->getOperand(0)); })
        .Case([&](BlockDenseOp own) {
          Sizes shape = of(own.getInput());
          assume.fix(shape.back());
          shape.back() = own.getType().getShape().back();
          return shape;
        })
        .Case([&](BlockGatherOp own) {
          Sizes shape = of(own.getInput());
          shape.push_back(own.getType().getShape().back());
          return shape;
        })
        .Case([&](NonZeroOp own) {
          return Sizes{own.getInput().getType().getRank(),
                       multiplyAll(of(own.getInput()))};
        })
        .Case([&](TransposeOp transpose) {
          return of(transpose.getInput()).permute(transpose.getPermutation());
        })
        .Case<ReduceMeanOp, ReduceSumOp, ReduceMaxOp, ReduceMinOp,
              ReduceProdOp>([&](auto own) { return reduce(op, own.getAxes()); })
        .Case<ArgMaxOp, ArgMinOp>([&](auto own) {
          assume.requireAtLeast(of(own.getInput())[own.getAxis()], 1);
          return reduce(op, own.getAxisAttr().getInt());
        })
        .Case([&](StandardizeOp own) {
          reduce(op, own.getAxes());
          return of(own.getInput());
        })
        .Case<CumSumOp, CumProdOp>([&](auto own) {
          assume.requireAtLeast(kMaxOpenScan, of(own.getInput())[own.getAxis()],
                                /*isChoice=*/true);
          return of(own.getInput());
        })
        .Case<ElementwiseOpInterface, SoftmaxOp, LayerNormOp, QuantizeOp,
              DequantizeOp, RequantizeOp, ReinterpretOp, RescaleOp>([&](auto) {
          Sizes shape;
          for (Value operand : op->getOperands())
            shape = broadcast(shape, of(operand));
          return shape;
        })
        .Default([&](Operation *) { return giveUp(op); });
  }

  /// For an average of stored integers, in 32 bits.
  void limitTerms(Value input, const Size &count) {
    if (!qnn::isQuantized(input.getType()))
      return;
    assume.requireAtLeast(count, 1);
    assume.requireAtLeast(
        INT32_MAX >> std::min(qnn::QuantParams::of(input).width, 31U), count);
  }

  /// For a sum in 32 bits. The types may not show that the example's fits, and
  /// then the lowering looks closer.
  void limitSum(Value terms, const Size &count) {
    qnn::RangeAnalysis ranges;
    if (Operation *source = terms.getDefiningOp())
      ranges.record(source);
    int64_t most =
        INT32_MAX / std::max<int64_t>(ranges.lookup(terms).getMagnitude(), 1);
    if (assume.evaluate(count) > most)
      assume.fix(count);
    else
      assume.requireAtLeast(most, count, /*isChoice=*/true);
  }

  Sizes reduce(Operation *op, ArrayRef<int64_t> axes) {
    Sizes shape = of(op->getOperand(0));
    Size count = multiplyAll(shape.permute(axes));
    if (isa<qnn::ReduceMeanOp>(op))
      limitTerms(op->getOperand(0), count);
    if (qnn::isQuantized(op->getOperand(0).getType())) {
      if (isa<qnn::ReduceSumOp>(op))
        limitSum(op->getOperand(0), count);
      // It chooses its arithmetic by the number of terms.
      if (isa<qnn::StandardizeOp>(op))
        assume.fix(count);
    }
    for (int64_t axis : axes)
      shape[axis] = 1;
    return shape;
  }

  Sizes visit(qnn::BatchNormOp op) {
    assume.fix(of(op.getInput())[op.getAxis()]);
    for (Value vector : op->getOperands().drop_front())
      assume.requireEqual(of(vector)[0], of(op.getInput())[op.getAxis()]);
    return of(op.getInput());
  }

  Sizes slide(qnn::WindowOpInterface op) {
    qnn::Window window = op.getGeometry();
    Sizes shape = of(op->getOperand(0));
    for (int64_t i : llvm::seq(window.getRank())) {
      Size &size = shape[window.getSpatialAxis(i)];
      int64_t stride = window.strides[i];
      int64_t beyond = window.padsAfter[i] - window.getExtent(i);
      // In ceil mode, no window starts in the padding at the end.
      if (window.ceilMode)
        beyond = std::min<int64_t>(beyond + stride - 1, -1);
      assume.requireAtLeast(
          size, std::max<int64_t>(-window.padsBefore[i] - beyond, 1));
      size = (size + window.padsBefore[i] + beyond) / stride + 1;
    }
    return shape;
  }

  Sizes visit(qnn::WindowOpInterface op) {
    qnn::Window window = op.getGeometry();
    Sizes shape = of(op->getOperand(0));
    MutableArrayRef<Size> spatial = MutableArrayRef<Size>(shape).slice(
        window.getSpatialAxis(0), window.getRank());
    if (isa<qnn::GlobalAveragePoolOp, qnn::GlobalMaxPoolOp>(*op)) {
      assume.requireAtLeast(multiplyAll(spatial), 1);
      limitTerms(op->getOperand(0), multiplyAll(spatial));
      llvm::fill(spatial, 1);
      return shape;
    }
    // The divisors at the borders are a table.
    if (auto average = dyn_cast<qnn::AveragePoolOp>(*op);
        average &&
        (window.ceilMode || (window.hasPadding() && !average.getCountPads())))
      fixAll(spatial);
    return slide(op);
  }

  /// Gives the number of filters.
  Size checkChannels(qnn::ContractionOpInterface layer) {
    for (Value operand : layer->getOperands().drop_front())
      fixAll(of(operand));
    assume.fix(of(layer.getInput())[layer.getAxes().input]);
    return of(layer.getWeights())[layer.getAxes().weightsOutput];
  }

  Sizes visit(qnn::ConvOp op) {
    Size filters = checkChannels(op);
    if (!op.getWeights().getType().hasStaticShape())
      return giveUp(op);
    Sizes shape = slide(op);
    shape[op.getAxes().result] = filters;
    return shape;
  }

  Sizes visit(qnn::DenseOp op) {
    Sizes shape = of(op.getInput());
    shape.back() = checkChannels(op);
    return shape;
  }

  Sizes visit(qnn::MatMulOp op) {
    Sizes lhs = of(op.getLhs()), rhs = of(op.getRhs());
    Size depth = assume.requireEqual(lhs.back(), rhs.end()[-2]);
    if (qnn::isQuantized(op.getType())) {
      assume.requireAtLeast(qnn::kMaxInt8Products, depth);
      if (qnn::QuantParams::of(op.getLhs()).width > 8 ||
          qnn::QuantParams::of(op.getRhs()).width > 8)
        assume.fix(depth);
    }
    Sizes shape = broadcast(lhs.view().drop_back(2), rhs.view().drop_back(2));
    shape.append({lhs.end()[-2], rhs.back()});
    return shape;
  }

  /// Sets the size at `open` to what the others leave of the input.
  Sizes complete(Value input, Sizes shape, std::optional<size_t> open) {
    Size count = multiplyAll(of(input));
    if (open) {
      shape[*open] = 1;
      Size others = multiplyAll(shape);
      if (!count.divideExactly(others))
        assume.requireAtLeast(others, 1);
      shape[*open] = count / others;
    }
    assume.requireEqual(multiplyAll(shape), count);
    return shape;
  }

  Sizes visit(qnn::ReshapeOp op) {
    Sizes shape;
    std::optional<size_t> open;
    for (int64_t size : op.getType().getShape()) {
      if (ShapedType::isDynamic(size))
        open = shape.size();
      shape.push_back(ShapedType::isDynamic(size) ? 1 : size);
    }
    return complete(op.getInput(), shape, open);
  }

  Sizes visit(qnn::DynamicReshapeOp op) {
    std::optional<Sizes> shape = entries.find(op.getShape());
    if (!shape)
      return giveUp(op);
    Sizes input = of(op.getInput());
    std::optional<size_t> open;
    for (auto [axis, size] : llvm::enumerate(*shape)) {
      bool mayCopy = !op.getAllowZero() && axis < input.size();
      if (size == -1)
        open = axis;
      else if (size == 0 && mayCopy)
        size = input[axis];
      else
        assume.requireAtLeast(
            size,
            op.getAllowZero() || (mayCopy && size == input[axis]) ? 0 : 1);
    }
    return complete(op.getInput(), *shape, open);
  }

  Sizes visit(qnn::PadOp op) {
    Sizes shape = of(op.getInput());
    for (auto [size, low, high] : llvm::zip(shape, op.getLow(), op.getHigh()))
      size += low + high;
    return shape;
  }

  Sizes visit(qnn::ConcatOp op) {
    Sizes shape = of(op.getInputs().front());
    for (Value input : op.getInputs().drop_front())
      for (auto [axis, size, next] :
           llvm::enumerate(shape, found.shapes.at(input)))
        size = axis == op.getAxis() ? size + next
                                    : assume.requireEqual(size, next);
    return shape;
  }

  Sizes visit(qnn::BroadcastOp op) {
    std::optional<Sizes> target = entries.find(op.getShape());
    if (!target)
      return giveUp(op);
    for (const Size &size : *target)
      assume.requireAtLeast(size, 0);
    found.amounts[op] = *target;
    return broadcast(of(op.getInput()), *target);
  }

  Sizes visit(qnn::TileOp op) {
    std::optional<Sizes> repeats = entries.find(op.getRepeats());
    if (!repeats)
      return giveUp(op);
    Sizes shape = of(op.getInput());
    for (auto [size, times] : llvm::zip(shape, *repeats)) {
      assume.requireAtLeast(times, 0);
      size *= times;
    }
    found.amounts[op] = *repeats;
    return shape;
  }

  Sizes visit(qnn::RangeOp op) {
    auto start = entries.find(op.getStart()),
         limit = entries.find(op.getLimit()), step = entries.find(op.getStep());
    if (!start || !limit || !step || !step->areFixed())
      return giveUp(op);
    found.amounts[op] = *start;
    int64_t stride = step->front().get();
    Size span = (limit->front() - start->front()) * (stride < 0 ? -1 : 1);
    return {divideUp(assume.chooseMax(span, 0), std::abs(stride))};
  }

  /// Counts a negative index from the end, and clamps it.
  Size resolve(const Size &index, const Size &size, int64_t lowest,
               const Size &highest) {
    if (index.isFixed() && std::abs(index.get()) >= kLargestSize - 1)
      return index.get() < 0 ? Size(lowest) : highest;
    if (assume.chooseAtLeast(index, 0))
      return assume.chooseMin(index, highest);
    return assume.chooseMax(index + size, lowest);
  }

  template <typename Op>
  Sizes slice(Op op, const Sizes &starts, const Sizes &ends) {
    Sizes shape = of(op.getInput()), firsts(shape.size(), Size(0));
    for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
      int64_t step = op.getSteps() ? std::clamp((*op.getSteps())[i],
                                                -kLargestSize, kLargestSize)
                                   : 1;
      Size &size = shape[axis];
      if (step < 0)
        assume.requireAtLeast(size, 1);
      Size highest = step > 0 ? size : size - 1;
      firsts[axis] = resolve(starts[i], size, 0, highest);
      Size end = resolve(ends[i], size, step > 0 ? 0 : -1, highest);
      Size span = (end - firsts[axis]) * (step < 0 ? -1 : 1);
      size = divideUp(assume.chooseMax(span, 0), std::abs(step));
    }
    found.amounts[op] = firsts;
    return shape;
  }

  Sizes visit(qnn::SliceOp op) {
    auto bound = [](ArrayRef<int64_t> indices) {
      Sizes bounded;
      for (int64_t index : indices)
        bounded.push_back(std::max(index, -kLargestSize));
      return bounded;
    };
    return slice(op, bound(op.getStarts()), bound(op.getEnds()));
  }

  Sizes visit(qnn::DynamicSliceOp op) {
    auto starts = entries.find(op.getStarts()),
         ends = entries.find(op.getEnds());
    return starts && ends ? slice(op, *starts, *ends) : giveUp(op);
  }

  Sizes visit(qnn::ExtendOp op) {
    std::optional<Sizes> amounts = entries.find(op.getAmounts());
    if (!amounts)
      return giveUp(op);
    Sizes shape = of(op.getInput());
    for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
      Size &size = shape[axis], kept = size, added;
      for (const Size &amount :
           {(*amounts)[i], (*amounts)[op.getAxes().size() + i]}) {
        assume.requireAtLeast(amount, 0);
        (amount.isFixed() && amount.get() < 0 ? kept : added) += amount;
      }
      assume.requireAtLeast(kept, 0);
      if (op.getMode() != qnn::BorderMode::Constant && added != 0)
        assume.requireAtLeast(kept, 1);
      size = kept + added;
    }
    found.amounts[op] = *amounts;
    return shape;
  }

  /// An open axis needs a factor that is a fraction of small numbers or of
  /// sizes, and two taps at most.
  Sizes visit(qnn::ResizeOp op) {
    using qnn::Coordinates;
    constexpr int64_t kFinestFactor = 256, kExactInFloat = 1 << 24;
    bool hasSizes = op.hasSizes();
    std::optional<Sizes> targets =
        hasSizes ? entries.find(op.getTarget()) : std::nullopt;
    SmallVector<double> scales = op.getFactors();
    if (op.getRegion() || op.getAspect() != qnn::AspectPolicy::Stretch ||
        (hasSizes ? !targets : !qnn::isKnown(op.getTarget())))
      return giveUp(op);
    bool isPlain = op.getMode() == qnn::Interpolation::Nearest ||
                   (op.getMode() == qnn::Interpolation::Linear &&
                    !op.getAntialias() && !op.getExcludeOutside());
    bool needsWholeSize =
        op.getCoordinates() == Coordinates::AlignCorners ||
        op.getCoordinates() == Coordinates::HalfPixelSymmetric;
    Sizes shape = of(op.getInput()), fractions;
    qnn::Shape fixedTargets;
    for (auto [i, axis] : llvm::enumerate(op.getAxes())) {
      Size from = shape[axis], &to = shape[axis], above, below = from;
      if (hasSizes) {
        to = above = (*targets)[i];
      } else {
        double steps = scales[i] * kFinestFactor;
        if (steps == std::floor(steps) && steps < kExactInFloat)
          above = static_cast<int64_t>(steps);
        below = kFinestFactor;
        to = from * above / below;
      }
      bool isWhole = hasSizes || above % below == 0;
      if (above == 0 || (from.isFixed() && to.isFixed()) ||
          (above != below && (!isPlain || (needsWholeSize && !isWhole)))) {
        fixAll({from, to});
        if (!hasSizes)
          to = static_cast<int64_t>(static_cast<float>(
              static_cast<double>(assume.evaluate(from)) * scales[i]));
        above = below = 0;
      } else if (above != below) {
        assume.requireAtLeast(from, 1);
        assume.requireAtLeast(to, 1);
        // ONNX rounds the product to a float first.
        if (!isWhole)
          assume.requireAtLeast(kExactInFloat, from * above);
      }
      fractions.append({above, below});
      fixedTargets.push_back(above == 0 || to.isFixed() ? assume.evaluate(to)
                                                        : 1);
    }
    found.amounts[op] = fractions;
    if (hasSizes)
      found.targets[op] = fixedTargets;
    return shape;
  }

  // A read at a wrong index is clamped to the last element, so there must be
  // one.

  /// Where a search found nothing, there may be no indices either.
  void requireEntries(const Size &axis, Value indices) {
    Size count = assume.isFound(axis) ? multiplyAll(of(indices)) : 1;
    assume.requireAtLeast(axis * count, count);
  }

  Sizes visit(qnn::GatherOp op) {
    Sizes shape = of(op.getInput()), indices = of(op.getIndices());
    requireEntries(shape[op.getAxis()], op.getIndices());
    shape.insert(shape.erase(shape.begin() + op.getAxis()), indices.begin(),
                 indices.end());
    return shape;
  }

  /// These two give the shape of what the indices address.
  template <typename Op>
  Sizes addressElements(Op op) {
    Sizes input = of(op.getInput()), indices = of(op.getIndices());
    for (auto [axis, size, used] : llvm::enumerate(input, indices))
      if (axis == op.getAxis())
        requireEntries(size, op.getIndices());
      else
        assume.requireAtLeast(size, used);
    return indices;
  }

  template <typename Op>
  Sizes addressSlices(Op op, size_t batchDims) {
    Sizes input = of(op.getInput()), shape = of(op.getIndices());
    Size length = shape.pop_back_val();
    assume.fix(length);
    size_t end = batchDims + assume.evaluate(length);
    for (size_t axis : llvm::seq(end)) {
      if (axis < batchDims)
        assume.requireEqual(input[axis], shape[axis]);
      else
        requireEntries(input[axis], op.getIndices());
    }
    llvm::append_range(shape, input.view().drop_front(end));
    return shape;
  }

  void requireShape(Value value, const Sizes &expected) {
    for (auto [size, other] : llvm::zip(of(value), expected))
      assume.requireEqual(size, other);
  }

  Sizes visit(qnn::GatherElementsOp op) { return addressElements(op); }

  Sizes visit(qnn::GatherNdOp op) {
    return addressSlices(op, op.getBatchDims());
  }

  Sizes visit(qnn::ScatterElementsOp op) {
    requireShape(op.getUpdates(), addressElements(op));
    return of(op.getInput());
  }

  Sizes visit(qnn::ScatterNdOp op) {
    requireShape(op.getUpdates(), addressSlices(op, 0));
    return of(op.getInput());
  }

  /// The sorting network, which a GPU can run too, is built for one length.
  Sizes visit(qnn::TopKOp op) {
    std::optional<Sizes> k = entries.find(op.getK());
    if (!k)
      return giveUp(op);
    Sizes shape = of(op.getInput());
    Size &length = shape[op.getAxis()];
    if (!assume.isFound(length) && !assume.isFound(k->front()))
      fixAll({length, k->front()});
    assume.requireAtLeast(k->front(), 0);
    assume.requireAtLeast(length, k->front());
    length = k->front();
    return shape;
  }

  Sizes visit(qnn::RandomOp op) {
    std::optional<Sizes> shape = entries.find(op.getShape());
    if (!shape)
      return giveUp(op);
    for (const Size &size : *shape)
      assume.requireAtLeast(size, 0);
    return *shape;
  }

  Sizes visit(qnn::RecurrentOp op) {
    Sizes gates = of(op.getGates()), weights = of(op.getWeights());
    Size states = of(op.getInitial())[0];
    fixAll({gates[2], states});
    requireShape(op.getInitial(), {states, gates[1], weights[1]});
    if (op.getLengths())
      requireShape(op.getLengths(), {gates[1]});
    if (op.getDiagonal())
      fixAll(of(op.getDiagonal()));
    return {gates[0] + states, gates[1], weights[1]};
  }

  Sizes visit(qnn::GridSampleOp op) {
    Sizes input = of(op.getInput()), shape = of(op.getGrid());
    assume.fix(shape.pop_back_val());
    assume.requireEqual(shape[0], input[0]);
    for (const Size &size : input.view().drop_front(2))
      assume.requireAtLeast(size, 1);
    shape.insert(shape.begin() + 1, input[1]);
    return shape;
  }

  Sizes visit(qnn::RoiAlignOp op) {
    Sizes input = of(op.getInput());
    Size count = of(op.getImages())[0];
    requireShape(op.getBoxes(), {count, 4});
    for (const Size &size : input)
      assume.requireAtLeast(size, 1);
    return {count, input[1], op.getHeightAttr().getInt(),
            op.getWidthAttr().getInt()};
  }

  Sizes visit(qnn::SuppressOp op) {
    Sizes scores = of(op.getScores());
    requireShape(op.getBoxes(), {scores[0], scores[2], 4});
    if (std::optional<int64_t> room = op.findRoom())
      scores[2] = *room;
    return {multiplyAll(scores), 3};
  }

  Assumptions &assume;
  InferredSizes found;
  SizeEntries entries;
};

} // namespace

InferredSizes inferSizes(Block &body, Assumptions &assumptions) {
  assumptions.restart();
  return SizeInference(assumptions).run(body);
}

} // namespace qopt::lower
