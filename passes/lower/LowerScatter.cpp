// Lowers the ops that write at indices which are data.

#include "dialects/qnn/Scalars.h"
#include "passes/lower/Indices.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

using namespace mlir;

namespace qopt::lower {

template <typename Op>
static void applyUpdate(OwnLoops &k, Op op, Number to, Number from) {
  Number update = k.getInput(1)[from];
  if (op.getReduction() != qnn::Update::Replace) {
    Value old = k.getOutput()[to].value;
    // Booleans add up as in an or.
    bool takesMax =
        op.getReduction() == qnn::Update::Max ||
        (op.getReduction() == qnn::Update::Add && old.getType().isInteger(1));
    update.value = takesMax ? qnn::buildMax(k, op.getType(), old, update.value)
                   : op.getReduction() == qnn::Update::Min
                       ? qnn::buildMin(k, op.getType(), old, update.value)
                   : op.getReduction() == qnn::Update::Add
                       ? qnn::buildAdd(k, old, update.value)
                       : qnn::buildMul(k, old, update.value);
  }
  k.getOutput().set(to, update);
}

static Value lowerScatterElements(Builder &b, qnn::ScatterElementsOp op,
                                  ValueRange operands) {
  if (kernel::isEmpty(op.getUpdates()))
    return operands[0];
  Sizes shape = getSizes(op), strides = shape.getStrides();
  Sizes counts = getSizes(operands[2]);
  checkIndices(b, op, operands[1], shape[op.getAxis()]);
  OwnLoops k(b, operands.drop_front(), operands[0]);
  std::function<void(size_t, Number, Number)> visit =
      [&](size_t axis, Number to, Number from) {
        if (axis == shape.size()) {
          Number index{&k, resolveWithin(k, k.getInput(0)[from].value,
                                         shape[op.getAxis()])};
          return applyUpdate(
              k, op, to + index * k.number(strides[op.getAxis()]), from);
        }
        Number count = k.number(counts[axis]);
        k.loop(count, [&](Number i) {
          Number next =
              axis == op.getAxis() ? to : to + i * k.number(strides[axis]);
          visit(axis + 1, next, from * count + i);
        });
      };
  Number zero = k.number(0);
  visit(0, zero, zero);
  return k.finish("ScatterElements", 1, /*updates=*/true);
}

static Value lowerScatterNd(Builder &b, qnn::ScatterNdOp op,
                            ValueRange operands) {
  if (kernel::isEmpty(op.getUpdates()))
    return operands[0];
  Sizes shape = getSizes(op), tuples = getSizes(operands[1]);
  int64_t length = tuples.pop_back_val().get();
  Sizes indexed = shape.view().take_front(length);
  checkTuples(b, op, operands[1], indexed);
  OwnLoops k(b, operands.drop_front(), operands[0]);
  Number run = k.number(multiplyAll(shape.view().drop_front(length)));
  k.loop(k.number(multiplyAll(tuples)), [&](Number tuple) {
    Number place = k.number(0), first = tuple * static_cast<double>(length);
    for (auto [i, size] : llvm::enumerate(indexed)) {
      Value stored = k.getInput(0)[first + static_cast<double>(i)].value;
      place = place * k.number(size);
      place = place + Number{&k, resolveWithin(k, stored, size)};
    }
    Number to = place * run, from = tuple * run;
    k.loop(run, [&](Number i) {
      Number target = to + i;
      applyUpdate(k, op, target, from + i);
    });
  });
  return k.finish("ScatterND", 1, /*updates=*/true);
}

void populateScatterPatterns(const TypeConverter &converter,
                             RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerScatterElements, lowerScatterNd);
}

} // namespace qopt::lower
