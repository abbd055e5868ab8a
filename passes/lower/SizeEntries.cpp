#include "passes/lower/SizeEntries.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

std::optional<qnn::Shape> SizeEntries::findSmallShape(Value value) const {
  constexpr int64_t kMaxEntries = 64;
  const Sizes &shape = shapes.at(value);
  if (!shape.areFixed() || multiplyAll(shape).get() > kMaxEntries ||
      qnn::isQuantized(value.getType()))
    return std::nullopt;
  return shape.toShape();
}

std::optional<Sizes> SizeEntries::find(Value value) {
  if (!findSmallShape(value))
    return std::nullopt;
  Sizes sizes;
  for (const Entry &entry : evaluate(value)) {
    if (!entry)
      return std::nullopt;
    sizes.push_back(*entry);
  }
  return sizes;
}

SizeEntries::Entries SizeEntries::evaluate(Value value) {
  constexpr int kMaxDepth = 200;
  if (auto found = cache.find(value); found != cache.end())
    return found->second;
  auto count = static_cast<size_t>(multiplyAll(shapes.at(value)).get());
  Entries entries;
  if (Operation *op = value.getDefiningOp();
      op && count > 0 && depth < kMaxDepth) {
    ++depth;
    entries = compute(op);
    --depth;
  }
  if (entries.size() != count)
    entries.assign(count, std::nullopt);
  return cache[value] = entries;
}

SizeEntries::Entries SizeEntries::compute(Operation *op) {
  if (auto shapeOf = dyn_cast<qnn::ShapeOfOp>(op)) {
    const Sizes &shape = shapes.at(shapeOf.getInput());
    return {shape.begin(), shape.end()};
  }
  if (op->getNumResults() != 1 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return findSmallShape(operand).has_value();
      }))
    return {};
  Value result = op->getResult(0);
  auto slice = [&](auto own) -> Entries {
    SmallVector<qnn::Span> spans = own.getSpans();
    if (llvm::any_of(spans, [](qnn::Span span) {
          return ShapedType::isDynamic(span.size);
        }))
      return {};
    return rearrange(result, own.getInput(), [&](qnn::Shape &at) {
      for (auto [index, span] : llvm::zip(at, spans))
        index = span.start + index * span.step;
    });
  };
  return llvm::TypeSwitch<Operation *, Entries>(op)
      .Case([&](qnn::ConstantOp) {
        Entries entries;
        bool isBoolean = getElementTypeOrSelf(result).isInteger(1);
        for (double number : qnn::getKnownNumbers(result)) {
          double bounded = std::clamp(number, -0x1p62, 0x1p62);
          bool isWhole = number == std::floor(number) && std::isfinite(number);
          entries.push_back(isWhole ? Entry(isBoolean
                                                ? number != 0
                                                : static_cast<int64_t>(bounded))
                                    : std::nullopt);
        }
        return entries;
      })
      .Case<qnn::ReshapeOp, qnn::DynamicReshapeOp>(
          [&](auto reshape) { return evaluate(reshape.getInput()); })
      .Case<qnn::SliceOp, qnn::DynamicSliceOp>(slice)
      .Case([&](qnn::TransposeOp transpose) {
        qnn::Shape inverse =
            invertPermutationVector(transpose.getPermutation());
        return rearrange(result, transpose.getInput(), [&](qnn::Shape &at) {
          applyPermutationToVector(at, inverse);
        });
      })
      .Case([&](qnn::BroadcastOp own) {
        return broadcast(result, own.getInput());
      })
      .Case([&](qnn::GatherOp own) { return gather(own); })
      .Case([&](qnn::ConcatOp concat) {
        Entries joined;
        if (concat.getAxis() == 0)
          for (Value input : concat.getInputs())
            joined.append(evaluate(input));
        return joined;
      })
      .Case([&](qnn::ElementwiseOpInterface) { return combine(op); })
      .Default(Entries());
}

SizeEntries::Entries
SizeEntries::rearrange(Value result, Value input,
                       function_ref<void(qnn::Shape &)> toSource) {
  qnn::Shape from = shapes.at(input).toShape(),
             to = shapes.at(result).toShape();
  Entries source = evaluate(input), entries;
  for (int64_t i : llvm::seq(ShapedType::getNumElements(to))) {
    qnn::Shape position = delinearize(i, computeStrides(to));
    toSource(position);
    entries.push_back(source[linearize(position, computeStrides(from))]);
  }
  return entries;
}

SizeEntries::Entries SizeEntries::broadcast(Value result, Value input) {
  qnn::Shape from = shapes.at(input).toShape();
  return rearrange(result, input, [&](qnn::Shape &at) {
    at.erase(at.begin(), at.end() - from.size());
    for (auto [index, size] : llvm::zip(at, from))
      index %= size;
  });
}

SizeEntries::Entries SizeEntries::gather(qnn::GatherOp op) {
  Entries source = evaluate(op.getInput()), entries;
  auto size = static_cast<int64_t>(source.size());
  for (const Entry &index : evaluate(op.getIndices())) {
    if (op.getInput().getType().getRank() != 1 || !index || !index->isFixed() ||
        index->get() < -size || index->get() >= size)
      return {};
    entries.push_back(source[llvm::mod(index->get(), size)]);
  }
  return entries;
}

SizeEntries::Entries SizeEntries::combine(Operation *op) {
  // The branch that is not taken must not lead to a choice.
  if (isa<qnn::WhereOp>(op))
    if (Entries condition = evaluate(op->getOperand(0));
        llvm::all_equal(condition) && condition.front())
      return broadcast(op->getResult(0),
                       op->getOperand(*condition.front() == 0 ? 2 : 1));
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return broadcast(op->getResult(0), operand);
  });
  Entries entries;
  for (size_t i : llvm::seq(operands.front().size())) {
    const Entry &a = operands.front()[i], &b = operands.back()[i];
    if (isa<qnn::WhereOp>(op))
      entries.push_back(a ? operands[*a == 0 ? 2 : 1][i] : std::nullopt);
    else
      entries.push_back(a && b ? combine(op, *a, *b) : std::nullopt);
  }
  return entries;
}

std::optional<bool> SizeEntries::isAtLeast(const Size &a, const Size &b) {
  return assumptions ? assumptions->chooseAtLeast(a, b)
                     : Assumptions::proveAtLeast(a, b);
}

/// For an op with one operand, `b` is `a`.
SizeEntries::Entry SizeEntries::combine(Operation *op, const Size &a,
                                        const Size &b) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  bool isWide = element.isIntOrFloat() &&
                element.getIntOrFloatBitWidth() >= 32 &&
                !element.isUnsignedInteger();
  if (isa<qnn::CastOp>(op) && element.isSignlessInteger(64))
    return a;
  auto isHuge = [](const Size &size) {
    return size.isFixed() && std::abs(size.get()) >= kLargestSize;
  };
  if (isHuge(a) || isHuge(b) || (!isWide && !element.isInteger(1)))
    return std::nullopt;
  auto ifKnown = [](std::optional<bool> holds, const Size &yes,
                    const Size &no) {
    return holds ? Entry(*holds ? yes : no) : std::nullopt;
  };
  return llvm::TypeSwitch<Operation *, Entry>(op)
      .Case<qnn::CastOp, qnn::FloorOp, qnn::CeilOp>(
          [&](auto) { return isWide ? Entry(a) : std::nullopt; })
      .Case([&](qnn::AddOp) { return a + b; })
      .Case([&](qnn::SubOp) { return a - b; })
      .Case<qnn::MulOp, qnn::AndOp>([&](auto) { return a * b; })
      .Case([&](qnn::OrOp) { return a + b - a * b; })
      .Case([&](qnn::NotOp) { return 1 - a; })
      .Case([&](qnn::NegOp) { return 0 - a; })
      .Case([&](qnn::DivOp) -> Entry {
        if (isAtLeast(b, 1) != true)
          return std::nullopt;
        if (Entry exact = a.divideExactly(b); exact || !element.isInteger())
          return exact;
        // Integers are divided towards 0.
        return ifKnown(isAtLeast(a, 0), a / b, 0 - (0 - a) / b);
      })
      .Case([&](qnn::MinOp) {
        return assumptions ? assumptions->chooseMin(a, b)
                           : ifKnown(isAtLeast(a, b), b, a);
      })
      .Case([&](qnn::MaxOp) {
        return assumptions ? assumptions->chooseMax(a, b)
                           : ifKnown(isAtLeast(a, b), a, b);
      })
      .Case([&](qnn::LessOp) { return ifKnown(isAtLeast(a, b), 0, 1); })
      .Case([&](qnn::LessEqualOp) { return ifKnown(isAtLeast(b, a), 1, 0); })
      .Case([&](qnn::EqualOp) -> Entry {
        if (Assumptions::proveAtLeast(a, b) == false ||
            Assumptions::proveAtLeast(b, a) == false)
          return 0;
        std::optional<bool> reaches = isAtLeast(a, b);
        return reaches == true ? ifKnown(isAtLeast(b, a), 1, 0)
                               : ifKnown(reaches, 0, 0);
      })
      .Default(Entry());
}

} // namespace qopt::lower
