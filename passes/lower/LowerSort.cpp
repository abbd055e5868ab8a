// Lowers the ops that put elements in order. linalg cannot sort, but each step
// of a bitonic network is a parallel loop, which every target can run.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {
namespace {

Value isAbove(Builder &inner, Type type, Value x, Value y) {
  if (!isa<FloatType>(x.getType()))
    return arith::CmpIOp::create(inner,
                                 qnn::isUnsigned(type)
                                     ? arith::CmpIPredicate::ugt
                                     : arith::CmpIPredicate::sgt,
                                 x, y);
  // NaN is above everything but NaN.
  Value isNumber = qnn::buildEqual(inner, y, y);
  return arith::AndIOp::create(
      inner, isNumber,
      arith::CmpFOp::create(inner, arith::CmpFPredicate::UGT, x, y));
}

/// Moves the indices of an input's elements along one axis. That axis is padded
/// to a power of two, with indices beyond the input, which come last.
class SortingNetwork {
public:
  SortingNetwork(Builder &b, qnn::TopKOp op, Value input)
      : b(b), input(input), type(op.getInput().getType()),
        axis(op.getAxisAttr().getInt()), ascends(op.getSmallest()),
        length(
            static_cast<int64_t>(llvm::PowerOf2Ceil(type.getDimSize(axis)))) {}

  /// Leaves the first `count` indices in order, and drops most of the others.
  void select(int64_t count) {
    auto run = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
    for (int64_t size = 2; size <= run; size *= 2) {
      exchange(size - 1, size / 2);
      sortBitonicRuns(size / 2);
    }
    while (length > run) {
      keepBetterHalves(run);
      sortBitonicRuns(run);
    }
  }

  /// The first `count` elements, and their indices.
  SmallVector<Value> buildResults(int64_t count) {
    Value values = buildAlongAxis(
        count, qnn::getStorageType(type), [&](Builder &inner, Value place) {
          return read(inner, input, getIndexAt(inner, place));
        });
    Value indices =
        buildAlongAxis(count, b.getI64Type(), [&](Builder &inner, Value place) {
          return arith::IndexCastOp::create(inner, inner.getI64Type(),
                                            getIndexAt(inner, place));
        });
    return {values, indices};
  }

private:
  using PlaceBody = function_ref<Value(Builder &, Value)>;

  /// A tensor with `size` places on the axis, each of which `body` computes.
  Value buildAlongAxis(int64_t size, Type element, PlaceBody body) {
    Sizes shape = getSizes(input);
    shape[axis] = size;
    return buildElementwise(b, shape, element, {},
                            [&](Builder &inner, ValueRange) {
                              position = buildPosition(inner, type.getRank());
                              return body(inner, position[axis]);
                            });
  }

  /// `choose` gives the index for each of `size` places.
  void reorder(int64_t size, PlaceBody choose) {
    order =
        buildAlongAxis(size, b.getI64Type(), [&](Builder &inner, Value place) {
          return arith::IndexCastOp::create(inner, inner.getI64Type(),
                                            choose(inner, place));
        });
    length = size;
  }

  Value read(Builder &inner, Value tensor, Value place) const {
    SmallVector<Value> at = position;
    at[axis] = place;
    return tensor::ExtractOp::create(inner, tensor, at);
  }

  Value getIndexAt(Builder &inner, Value place) const {
    if (!order)
      return place;
    return arith::IndexCastOp::create(inner, inner.getIndexType(),
                                      read(inner, order, place));
  }

  /// Whether the element with index `i` comes before that with `j`.
  Value precedes(Builder &inner, Value i, Value j) const {
    auto isLess = [&](Value lhs, Value rhs) -> Value {
      return arith::CmpIOp::create(inner, arith::CmpIPredicate::ult, lhs, rhs);
    };
    Value last = buildIndex(inner, type.getDimSize(axis) - 1);
    Value x = read(inner, input, arith::MinUIOp::create(inner, i, last));
    Value y = read(inner, input, arith::MinUIOp::create(inner, j, last));
    if (ascends)
      std::swap(x, y);
    Value wins = isAbove(inner, type, x, y);
    Value differs =
        arith::OrIOp::create(inner, wins, isAbove(inner, type, y, x));
    Value isPadding = isLess(last, arith::MaxUIOp::create(inner, i, j));
    Value isEarlier = isLess(i, j);
    Value byValue = arith::SelectOp::create(inner, differs, wins, isEarlier);
    return arith::SelectOp::create(inner, isPadding, isEarlier, byValue);
  }

  /// The indices at `place` and at `place ^ mask`, in order.
  std::pair<Value, Value> comparePair(Builder &inner, Value place,
                                      int64_t mask) const {
    Value own = getIndexAt(inner, place);
    Value other = getIndexAt(
        inner, arith::XOrIOp::create(inner, place, buildIndex(inner, mask)));
    Value isFirst = precedes(inner, own, other);
    return {arith::SelectOp::create(inner, isFirst, own, other),
            arith::SelectOp::create(inner, isFirst, other, own)};
  }

  /// Puts each pair of places that differ by `mask` in order. The later place
  /// is the one with `highBit`.
  void exchange(int64_t mask, int64_t highBit) {
    reorder(length, [&](Builder &inner, Value place) {
      auto [first, second] = comparePair(inner, place, mask);
      Value bit =
          arith::AndIOp::create(inner, place, buildIndex(inner, highBit));
      return arith::SelectOp::create(
          inner, qnn::buildEqual(inner, bit, buildIndex(inner, 0)), first,
          second);
    });
  }

  void sortBitonicRuns(int64_t run) {
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      exchange(distance, distance);
  }

  /// Merges each two sorted runs into a bitonic one, of their first elements.
  void keepBetterHalves(int64_t run) {
    reorder(length / 2, [&](Builder &inner, Value place) {
      Value start =
          arith::AndIOp::create(inner, place, buildIndex(inner, -run));
      return comparePair(inner, arith::AddIOp::create(inner, place, start),
                         2 * run - 1)
          .first;
    });
  }

  Builder &b;
  Value input;
  RankedTensorType type;
  int64_t axis;
  bool ascends;
  /// The index at each of `length` places. Null while each is still its own.
  Value order;
  int64_t length;
  /// That of the loop body being built.
  SmallVector<Value> position;
};

/// For an open length or count: each element that beats the last of those kept
/// is inserted among them.
Value buildByInsertion(Builder &b, qnn::TopKOp op, Value input) {
  Sizes shape = getSizes(input), kept = getSizes(op.getValues());
  Size inner = shape.getStrides()[op.getAxis()];
  OwnLoops k(b, input, buildEmpty(b, kept, b.getI64Type()));
  Number length = k.number(shape[op.getAxis()]), stride = k.number(inner);
  Number count = k.number(kept[op.getAxis()]);
  Number outer = k.getJob() / stride, offset = k.getJob() % stride;
  Number from = outer * length * stride + offset;
  Number to = outer * count * stride + offset;
  FlatBuffer order = k.getOutput();
  k.loop(length.where(count > 0, 0), [&](Number i) {
    Value own = k.getInput(0)[from + i * stride].value;
    auto put = [&](Number place, Number index) {
      k.when(place < count, [&] { order.set(to + place * stride, index); });
    };
    auto readBefore = [&](Number place) {
      return order[to + (place - 1) * stride];
    };
    auto beatsPrevious = [&](Numbers place) {
      // The first place has none before it, and the first element no list.
      Number hasPrevious = place[0] > 0;
      Number index =
          readBefore(place[0].atLeast(1)).toIndex().where(hasPrevious, 0);
      Value x = own, y = k.getInput(0)[from + index * stride].value;
      if (op.getSmallest())
        std::swap(x, y);
      return hasPrevious &
             Number{&k, isAbove(k, op.getInput().getType(), x, y)};
    };
    Numbers free =
        k.loopWhile({i.atMost(count)}, beatsPrevious, [&](Numbers place) {
          put(place[0], readBefore(place[0]));
          return Numbers{place[0] - 1};
        });
    put(free[0], {&k, arith::IndexCastOp::create(k, k.getI64Type(), i.value)});
  });
  return k.finish("TopK",
                  multiplyAll(shape.view().take_front(op.getAxis())) * inner,
                  /*updates=*/false);
}

SmallVector<Value> lowerTopK(Builder &b, qnn::TopKOp op, ValueRange operands) {
  if (op.getInput().getType().isDynamicDim(op.getAxis()) ||
      op.getValues().getType().isDynamicDim(op.getAxis())) {
    Value indices = buildByInsertion(b, op, operands[0]);
    return {buildLike(
                b, op, indices,
                [&](Builder &inner, ValueRange args) {
                  SmallVector<Value> at =
                      buildPosition(inner, op.getValues().getType().getRank());
                  at[op.getAxis()] = Number{&inner, args[0]}.toIndex().value;
                  return tensor::ExtractOp::create(inner, operands[0], at);
                }),
            indices};
  }
  int64_t k = op.getValues().getType().getDimSize(op.getAxis());
  SortingNetwork network(b, op, operands[0]);
  network.select(k);
  return network.buildResults(k);
}

} // namespace

void populateSortPatterns(const TypeConverter &converter,
                          RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerTopK);
}

} // namespace qopt::lower
