#include "dialects/qnn/Reshapes.h"

using namespace mlir;

namespace qopt::qnn {

/// For products of dimensions. False if that is not known.
static bool isAtMost(const Size &a, const Size &b) {
  return a.isFixed() && b.isFixed() ? a.get() <= b.get()
                                    : b.divideExactly(a).has_value();
}

std::optional<Sizes> reshapeBroadcast(ArrayRef<Size> shape, ArrayRef<Size> from,
                                      ArrayRef<Size> to) {
  if (from == to)
    return Sizes(shape);
  // An axis spans the distances from its stride to the next one's.
  auto getSpan = [](ArrayRef<Size> sizes, size_t i) {
    return std::pair(multiplyAll(sizes.drop_front(i + 1)),
                     multiplyAll(sizes.drop_front(i)));
  };
  Sizes reshaped;
  for (size_t axis : llvm::seq(to.size())) {
    auto [begin, end] = getSpan(to, axis);
    bool varies = false, repeats = false;
    for (size_t old : llvm::seq(from.size())) {
      auto [oldBegin, oldEnd] = getSpan(from, old);
      if (to[axis] != 1 && from[old] != 1 && !isAtMost(end, oldBegin) &&
          !isAtMost(oldEnd, begin))
        (shape[old] != 1 ? varies : repeats) = true;
    }
    if (varies && repeats)
      return std::nullopt;
    reshaped.push_back(varies ? to[axis] : 1);
  }
  if (multiplyAll(reshaped) != multiplyAll(shape))
    return std::nullopt;
  return reshaped;
}

} // namespace qopt::qnn
