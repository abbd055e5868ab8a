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
  explicit Moves(ArrayRef<int64_t> shape)
      : axes{{{ShapedType::getNumElements(shape), 1}}} {
    reshape(shape);
  }

  bool follow(Operation *op) {
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
      for (auto [axis, first, size, step] :
           llvm::zip(axes, slice.getStaticOffsets(), slice.getStaticSizes(),
                     slice.getStaticStrides()))
        if (!narrow(axis, first, size, step))
          return false;
    } else if (auto transpose = dyn_cast<linalg::GenericOp>(op)) {
      AffineMap map = transpose.getIndexingMapsArray().front();
      auto source = axes;
      for (auto [index, axis] : llvm::enumerate(source))
        axes[map.getDimPosition(index)] = axis;
    }
    return reshape(getTensorType(op->getResult(0)).getShape());
  }

  /// The indices that each of `rows` selects from its own `length` elements.
  std::optional<qnn::Shape> findIndices(int64_t rows, int64_t length) {
    if (!reshape({rows, count(axes.back())}) || axes.front().size() != 1 ||
        axes.front().front().stride != length)
      return std::nullopt;
    return llvm::map_to_vector(llvm::seq(count(axes.back())), [&](int64_t i) {
      return offset + locate(axes.back(), i);
    });
  }

private:
  /// An index is a number whose digits each have a stride in the source.
  struct Digit {
    int64_t size, stride;
  };
  using Digits = SmallVector<Digit, 2>;

  static int64_t count(const Digits &axis) {
    int64_t total = 1;
    for (const Digit &digit : axis)
      total *= digit.size;
    return total;
  }

  static int64_t locate(const Digits &axis, int64_t index) {
    int64_t position = 0;
    for (const Digit &digit : llvm::reverse(axis)) {
      position += index % digit.size * digit.stride;
      index /= digit.size;
    }
    return position;
  }

  bool narrow(Digits &axis, int64_t first, int64_t size, int64_t step) {
    if (size == count(axis))
      return true;
    if (size > 1 && axis.size() > 1)
      return false;
    offset += locate(axis, first);
    axis = {{size, axis.back().stride * step}};
    return true;
  }

  bool reshape(ArrayRef<int64_t> shape) {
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
      for (int64_t missing = shape[axis]; missing > 1;) {
        Digit digit = left.pop_back_val();
        int64_t size = std::min(missing, digit.size);
        if (missing % size != 0 || digit.size % size != 0)
          return false;
        if (digit.size > size)
          left.push_back({digit.size / size, digit.stride * size});
        axes[axis].insert(axes[axis].begin(), {size, digit.stride});
        missing /= size;
      }
    return true;
  }

  SmallVector<Digits> axes;
  int64_t offset = 0;
};

bool isMove(Operation *op) {
  if (auto generic = dyn_cast_if_present<linalg::GenericOp>(op))
    return generic.hasPureTensorSemantics() && !generic.hasDynamicShape() &&
           generic.isSingleInputOutput() &&
           generic.getBody()->getTerminator()->getOperand(0) ==
               generic.getBody()->getArgument(0) &&
           generic.getIndexingMapsArray().front().isPermutation() &&
           generic.getIndexingMapsArray().back().isIdentity();
  return isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::ExtractSliceOp>(op) &&
         op->getNumOperands() == 1 &&
         getTensorType(op->getOperand(0)).hasStaticShape();
}

std::optional<qnn::Shape> findShuffle(ArrayRef<Operation *> chain) {
  // The kernel is unrolled along a row.
  constexpr int64_t kMaxLength = 2048;
  RankedTensorType source = getTensorType(chain.front()->getOperand(0));
  RankedTensorType result = getTensorType(chain.back()->getResult(0));
  if (source.getRank() < 2 || result.getRank() < 2 ||
      result.getNumElements() == 0)
    return std::nullopt;
  int64_t length = source.getShape().back();
  int64_t rows = source.getNumElements() / length;
  Moves moves(source.getShape());
  if (length > kMaxLength ||
      rows * result.getShape().back() != result.getNumElements() ||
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
    qnn::Shape shape(type.getShape());
    shape.back() = getTensorType(source).getShape().back();
    source = lower::buildReshape(b, source, shape);
    return last->replaceAllUsesWith(kernel::ShuffleOp::create(
        b, type, source,
        lower::buildEmpty(b, type.getShape(), type.getElementType()),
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
