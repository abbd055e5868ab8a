#include "dialects/qnn/Reshapes.h"

using namespace mlir;

namespace qopt::qnn {

std::optional<SmallVector<int64_t>> reshapeBroadcast(ArrayRef<int64_t> shape,
                                                     ArrayRef<int64_t> from,
                                                     ArrayRef<int64_t> to) {
  // An axis spans the distances from its stride to the next one's.
  auto getSpan = [](ArrayRef<int64_t> sizes, size_t i) {
    return std::pair(ShapedType::getNumElements(sizes.drop_front(i + 1)),
                     ShapedType::getNumElements(sizes.drop_front(i)));
  };
  SmallVector<int64_t> reshaped;
  for (size_t axis : llvm::seq(to.size())) {
    auto [begin, end] = getSpan(to, axis);
    bool varies = false, repeats = false;
    for (size_t old : llvm::seq(from.size())) {
      auto [oldBegin, oldEnd] = getSpan(from, old);
      if (std::max(begin, oldBegin) < std::min(end, oldEnd))
        (shape[old] > 1 ? varies : repeats) = true;
    }
    if (varies && repeats)
      return std::nullopt;
    reshaped.push_back(varies ? to[axis] : 1);
  }
  if (ShapedType::getNumElements(reshaped) != ShapedType::getNumElements(shape))
    return std::nullopt;
  return reshaped;
}

} // namespace qopt::qnn
