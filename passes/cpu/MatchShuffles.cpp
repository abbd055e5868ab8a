#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/QnnInterfaces.h"
#include "passes/cpu/Passes.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_MATCHSHUFFLESPASS
#include "passes/cpu/Passes.h.inc"

namespace {
using qnn::getTensorType;

/// Where in a source each element of a moved tensor comes from.
class Moves {
public:
  explicit Moves(const Sizes &shape) : axes{{{multiplyAll(shape), 1}}} {
    reshape(shape);
  }

  bool follow(Operation *op) {
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
      for (auto [axis, first, size, step] :
           llvm::zip(axes, slice.getStaticOffsets(), kernel::getSizes(slice),
                     slice.getStaticStrides()))
        if (!narrow(axis, first, size, step))
          return false;
    } else if (auto transpose = dyn_cast<linalg::GenericOp>(op)) {
      AffineMap map = transpose.getIndexingMapsArray().front();
      auto source = axes;
      for (auto [index, axis] : llvm::enumerate(source))
        axes[map.getDimPosition(index)] = axis;
    }
    return reshape(kernel::getSizes(op->getResult(0)));
  }

  /// The indices that each of `rows` selects from its own `length` elements.
  std::optional<qnn::Shape> findIndices(const Size &rows, int64_t length) {
    if (!reshape({rows, count(axes.back())}) || axes.front().size() != 1 ||
        axes.front().front().stride != length)
      return std::nullopt;
    Sizes indices;
    for (int64_t i : llvm::seq(count(axes.back()).get()))
      indices.push_back(offset + locate(axes.back(), i));
    return indices.areFixed() ? std::optional(indices.toShape()) : std::nullopt;
  }

private:
  /// An index is a number whose digits each have a stride in the source.
  struct Digit {
    Size size, stride;
  };
  using Digits = SmallVector<Digit, 2>;

  static Size count(const Digits &axis) {
    Size total = 1;
    for (const Digit &digit : axis)
      total *= digit.size;
    return total;
  }

  static Size locate(const Digits &axis, Size index) {
    Size position;
    for (const Digit &digit : llvm::reverse(axis)) {
      position += index % digit.size * digit.stride;
      index = index / digit.size;
    }
    return position;
  }

  bool narrow(Digits &axis, int64_t first, const Size &size, int64_t step) {
    if (size == count(axis))
      return true;
    if ((size != 1 && axis.size() > 1) || !count(axis).isFixed())
      return false;
    offset += locate(axis, first);
    axis = {{size, axis.back().stride * step}};
    return true;
  }

  bool reshape(const Sizes &shape) {
    Digits left;
    for (const Digits &axis : axes)
      for (Digit digit : axis) {
        if (digit.size == 1)
          continue;
        if (!left.empty() && left.back().stride == digit.size * digit.stride)
          digit.size *= left.pop_back_val().size;
        left.push_back(digit);
      }
    axes.assign(shape.size(), {});
    for (size_t axis : llvm::reverse(llvm::seq(shape.size())))
      for (Size missing = shape[axis]; missing != 1;) {
        if (left.empty())
          return false;
        Digit digit = left.pop_back_val();
        Size size = missing.divideExactly(digit.size) ? digit.size : missing;
        if (!digit.size.divideExactly(size))
          return false;
        if (digit.size != size)
          left.push_back({digit.size / size, digit.stride * size});
        axes[axis].insert(axes[axis].begin(), {size, digit.stride});
        missing = missing / size;
      }
    return true;
  }

  SmallVector<Digits> axes;
  Size offset;
};

bool isMove(Operation *op) {
  if (auto generic = dyn_cast_if_present<linalg::GenericOp>(op))
    return generic.hasPureTensorSemantics() && kernel::hasSizes(generic) &&
           generic.isSingleInputOutput() &&
           generic.getBody()->getTerminator()->getOperand(0) ==
               generic.getBody()->getArgument(0) &&
           generic.getIndexingMapsArray().front().isPermutation() &&
           generic.getIndexingMapsArray().back().isIdentity();
  auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op);
  return (slice ? slice.getOffsets().empty() && slice.getStrides().empty()
                : lower::isReshape(op)) &&
         kernel::hasSizes(op) && kernel::findSizes(op->getResult(0));
}

std::optional<qnn::Shape> findShuffle(ArrayRef<Operation *> chain) {
  // The kernel is unrolled along a row.
  constexpr int64_t kMaxLength = 2048;
  Sizes source = kernel::getSizes(chain.front()->getOperand(0));
  Sizes result = kernel::getSizes(chain.back()->getResult(0));
  if (source.size() < 2 || result.size() < 2 || multiplyAll(result) == 0 ||
      !source.back().isFixed() || !result.back().isFixed())
    return std::nullopt;
  int64_t length = source.back().get();
  Size rows = multiplyAll(source.view().drop_back());
  Moves moves(source);
  if (length > kMaxLength || rows * result.back() != multiplyAll(result) ||
      !llvm::all_of(chain, [&](Operation *op) { return moves.follow(op); }))
    return std::nullopt;
  return moves.findIndices(rows, length);
}

/// Takes the longest chain that ends in `last`.
void matchShuffle(Operation *last) {
  SmallVector<Operation *> moves;
  for (Operation *op = last; isMove(op); op = op->getOperand(0).getDefiningOp())
    moves.insert(moves.begin(), op);
  RankedTensorType type = getTensorType(last->getResult(0));
  if (!type.getElementType().isF32() &&
      !llvm::any_of(ArrayRef{8U, 16U, 32U}, [&](unsigned bits) {
        return type.getElementType().isInteger(bits);
      }))
    return;
  // Without a transpose, a chain is a view that costs nothing.
  for (ArrayRef<Operation *> chain = moves;
       llvm::any_of(chain, llvm::IsaPred<linalg::GenericOp>);
       chain = chain.drop_front()) {
    std::optional<qnn::Shape> indices = findShuffle(chain);
    if (!indices)
      continue;
    lower::Builder b(last->getLoc(), last);
    Value source = chain.front()->getOperand(0);
    Sizes result = kernel::getSizes(last->getResult(0)), shape = result;
    shape.back() = getTensorType(source).getShape().back();
    source = lower::buildReshape(b, source, shape);
    return last->replaceAllUsesWith(kernel::ShuffleOp::create(
        b, type, source, lower::buildEmpty(b, result, type.getElementType()),
        *indices));
  }
}

struct MatchShufflesPass final
    : impl::MatchShufflesPassBase<MatchShufflesPass> {
  void runOnOperation() override {
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (!isMove(op))
            return;
          if (!op->use_empty())
            matchShuffle(op);
          if (op->use_empty())
            op->erase();
        });
  }
};
} // namespace
} // namespace qopt
