#include "passes/lower/Assumptions.h"

using namespace mlir;

namespace qopt::lower {

int64_t evaluateSize(const Size &size, ArrayRef<int64_t> dims) {
  return size
      .substitute([&](const Size &open) { return dims[*open.getDimension()]; })
      .get();
}

void Assumptions::restart() {
  conditions.clear();
  hasChanged = false;
}

int64_t Assumptions::evaluate(const Size &size) const {
  return evaluateSize(size, example);
}

void Assumptions::replace(unsigned dimension, const Size &size) {
  for (auto [index, dim] : llvm::enumerate(dims)) {
    dim = dim.substitute([&](const Size &open) {
      return open.getDimension() == dimension ? size : open;
    });
    if (dim.isFixed())
      fixers.try_emplace(index, source);
  }
  hasChanged = true;
}

void Assumptions::fix(const Size &size) {
  for (unsigned dimension : size.listDimensions())
    replace(dimension, example[dimension]);
}

void Assumptions::requireAtLeast(const Size &size, const Size &bound,
                                 bool isChoice) {
  Size excess = size - bound;
  if (excess.isFixed() || excess.isNeverNegative())
    return;
  if (evaluate(excess) < 0)
    return fix(excess);
  conditions.push_back({excess, source, isChoice});
}

Size Assumptions::requireEqual(const Size &a, const Size &b) {
  // Sizes from before a change may name dimensions that are no longer free.
  if (a == b || hasChanged)
    return a;
  // Linalg would not have a static size meet a dynamic one.
  if (a.isFixed() || b.isFixed() || evaluate(a) != evaluate(b)) {
    fix(a);
    fix(b);
    return a;
  }
  auto tryReplacing = [&](const Size &old, const Size &other) {
    std::optional<unsigned> dimension = old.getDimension();
    if (!dimension || llvm::is_contained(other.listDimensions(), *dimension))
      return false;
    replace(*dimension, other);
    return true;
  };
  bool isLater = a.getDimension() > b.getDimension();
  if (isLater ? tryReplacing(a, b) : tryReplacing(b, a))
    return a;
  requireAtLeast(a, b);
  requireAtLeast(b, a);
  return a;
}

Size Assumptions::broadcast(const Size &a, const Size &b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  if (evaluate(a) == evaluate(b))
    return requireEqual(a, b);
  fix(evaluate(a) == 1 ? a : b);
  return a;
}

std::optional<bool> Assumptions::proveAtLeast(const Size &size,
                                              const Size &bound) {
  if ((size - bound).isNeverNegative())
    return true;
  if ((bound - size - 1).isNeverNegative())
    return false;
  return std::nullopt;
}

bool Assumptions::chooseAtLeast(const Size &size, const Size &bound) {
  bool holds = evaluate(size) >= evaluate(bound);
  holds ? requireAtLeast(size, bound, /*isChoice=*/true)
        : requireAtLeast(bound - 1, size, /*isChoice=*/true);
  return holds;
}

/// Requires that `a` is at most `b`, or the opposite.
bool Assumptions::chooseFirstIfLess(const Size &a, const Size &b,
                                    bool isFirstOnTie) {
  if ((b - a).isNeverNegative() || (a - b).isNeverNegative())
    return (b - a).isNeverNegative();
  int64_t lead = evaluate(b - a);
  bool isLess = lead > 0 || (lead == 0 && isFirstOnTie);
  requireAtLeast(isLess ? b : a, isLess ? a : b, /*isChoice=*/true);
  return isLess;
}

bool Assumptions::isFound(const Size &size) const {
  return llvm::any_of(size.listDimensions(), [&](unsigned dimension) {
    return foundDims.contains(dimension);
  });
}

// On a tie the open size wins, as the other is most likely a limit.
Size Assumptions::chooseMin(const Size &a, const Size &b) {
  constexpr int64_t kLargestLimit = 1 << 20;
  const Size &limit = a.isFixed() ? a : b, &open = a.isFixed() ? b : a;
  if (limit.isFixed() && limit.get() > 0 && limit.get() < kLargestLimit &&
      isFound(open) && open.isNeverNegative() && !proveAtLeast(open, limit)) {
    // The quotient is 1 from the limit on, and 0 before.
    return open + (limit - open) * (open * 2 / (open + limit));
  }
  return chooseFirstIfLess(a, b, !a.isFixed()) ? a : b;
}

Size Assumptions::chooseMax(const Size &a, const Size &b) {
  return chooseFirstIfLess(a, b, a.isFixed()) ? b : a;
}

} // namespace qopt::lower
