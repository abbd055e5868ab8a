// Lowers the padded forms of the ops that list what they find.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

static Value buildUnused(Builder &b, Operation *op) {
  return buildFilled(b, getSizes(op->getResult(0)),
                     qnn::buildStoredConstant(b, b.getI64Type(), -1));
}

static void storeIndex(OwnLoops &k, Number place, Number index) {
  k.getOutput().set(
      place, {&k, arith::IndexCastOp::create(k, k.getI64Type(), index.value)});
}

static Value lowerNonZero(Builder &b, qnn::NonZeroOp op, ValueRange operands) {
  Sizes shape = getSizes(operands[0]), strides = shape.getStrides();
  OwnLoops k(b, operands, buildUnused(b, op));
  Number total = k.number(multiplyAll(shape));
  k.loop(total, {k.number(0)}, [&](Number i, Numbers found) {
    Number isSet = k.getInput(0)[i];
    k.when(isSet, [&] {
      for (size_t axis : llvm::seq(shape.size())) {
        Number index = i / k.number(strides[axis]);
        index = index % k.number(shape[axis]);
        storeIndex(k, total * static_cast<double>(axis) + found[0], index);
      }
    });
    return Numbers{(found[0] + 1).where(isSet, found[0])};
  });
  return k.finish("NonZero", 1, /*updates=*/true);
}

namespace {
/// Keeps a list of the boxes that can still be taken. Each round takes the best
/// one, and drops those that overlap it.
class Suppression {
public:
  Suppression(Builder &b, qnn::SuppressOp op, ValueRange operands)
      : op(op), shape(getSizes(operands[1])),
        k(b, operands, buildUnused(b, op)),
        left(k.addScratch(k.getI64Type(), shape[2])) {}

  Value build() {
    Number zero = k.number(0), limit = k.getInput(2)[zero].toIndex();
    k.loop(k.number(shape[0] * shape[1]), {zero},
           [&](Number list, Numbers rows) {
             Number end = rows[0] + limit.atMost(count);
             Numbers last = k.loopWhile(
                 {rows[0], listCandidates(list)},
                 [&](Numbers now) {
                   Number hasRoom = now[0] < end;
                   return hasRoom & (now[1] > 0);
                 },
                 [&](Numbers now) {
                   return Numbers{now[0] + 1, takeBest(list, now[0], now[1])};
                 });
             return Numbers{last[0]};
           });
    return k.finish("NonMaxSuppression", 1, /*updates=*/true);
  }

private:
  struct Box {
    std::array<Number, 2> low, high;
    Number area;
  };

  Box readBox(Number image, Number index) {
    Number first = (image * count + index) * 4;
    Box box = {};
    for (int axis : {0, 1}) {
      Number a = k.getInput(0)[first + axis];
      Number b = k.getInput(0)[first + (axis + 2)];
      box.low[axis] = op.getCentred() ? a - b * 0.5 : a.atMost(b);
      box.high[axis] = op.getCentred() ? a + b * 0.5 : a.atLeast(b);
    }
    Number height = box.high[0] - box.low[0];
    box.area = height * (box.high[1] - box.low[1]);
    return box;
  }

  static Number findOverlap(const Box &a, const Box &b) {
    auto share = [&](int axis) {
      Number low = a.low[axis].atLeast(b.low[axis]);
      return (a.high[axis].atMost(b.high[axis]) - low).atLeast(0);
    };
    Number height = share(0), common = height * share(1);
    Number ratio = common / (a.area + b.area - common);
    return ratio.where(common > 0, 0);
  }

  /// Appends `box` to the first `kept` that are left, if it `stays`.
  Numbers keep(Number box, Number stays, Number kept) {
    left.set(kept,
             {&k, arith::IndexCastOp::create(k, k.getI64Type(), box.value)});
    return {(kept + 1).where(stays, kept)};
  }

  Number listCandidates(Number list) {
    Number zero = k.number(0), least = k.getInput(4)[zero];
    return k.loop(count, {zero}, [&](Number box, Numbers kept) {
      return keep(box, k.getInput(1)[list * count + box] > least, kept[0]);
    })[0];
  }

  /// Gives how many are left then.
  Number takeBest(Number list, Number row, Number candidates) {
    Number zero = k.number(0), most = k.getInput(3)[zero];
    Number best = k.loop(candidates, {zero, most.lift(-INFINITY)},
                         [&](Number i, Numbers lead) {
                           Number box = left[i].toIndex(),
                                  score = k.getInput(1)[list * count + box];
                           Number leads = score > lead[1];
                           return Numbers{box.where(leads, lead[0]),
                                          score.where(leads, lead[1])};
                         })[0];
    Number classes = k.number(shape[1]), image = list / classes;
    for (auto [column, index] :
         llvm::enumerate(Numbers{image, list % classes, best}))
      storeIndex(k, row * 3 + static_cast<double>(column), index);
    Box taken = readBox(image, best);
    return k.loop(candidates, {zero}, [&](Number i, Numbers kept) {
      Number box = left[i].toIndex();
      Number isOther{&k, arith::CmpIOp::create(k, arith::CmpIPredicate::ne,
                                               box.value, best.value)};
      Number isApart = findOverlap(taken, readBox(image, box)) <= most;
      return keep(box, isOther & isApart, kept[0]);
    })[0];
  }

  qnn::SuppressOp op;
  Sizes shape;
  OwnLoops k;
  FlatBuffer left;
  Number count = k.number(shape[2]);
};
} // namespace

static Value lowerSuppress(Builder &b, qnn::SuppressOp op,
                           ValueRange operands) {
  return kernel::isEmpty(op.getScores()) ? buildUnused(b, op)
                                         : Suppression(b, op, operands).build();
}

void populateSearchPatterns(const TypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerNonZero, lowerSuppress);
}

} // namespace qopt::lower
