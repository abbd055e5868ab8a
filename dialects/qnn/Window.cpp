// The geometry that convolutions and pools share.

#include "dialects/qnn/QnnInterfaces.h"

using namespace mlir;

namespace qopt::qnn {

/// Keeps products of the attributes far from overflow.
static constexpr int64_t kMaxWindowValue = int64_t{1} << 30;

Window::Window(ArrayRef<int64_t> sizes, bool channelsFirst,
               std::optional<ArrayRef<int64_t>> strides,
               std::optional<ArrayRef<int64_t>> dilations,
               std::optional<ArrayRef<int64_t>> pads, bool ceilMode)
    : sizes(sizes), strides(strides ? Shape(*strides) : Shape(sizes.size(), 1)),
      dilations(dilations ? Shape(*dilations) : Shape(sizes.size(), 1)),
      padsBefore(sizes.size(), 0), padsAfter(sizes.size(), 0),
      channelsFirst(channelsFirst), ceilMode(ceilMode) {
  if (pads) {
    padsBefore = Shape(pads->take_front(pads->size() / 2));
    padsAfter = Shape(pads->drop_front(pads->size() / 2));
  }
}

LogicalResult Window::verify(Operation *op) const {
  int64_t inputRank = getTensorType(op->getOperand(0)).getRank();
  if (inputRank < 3 || inputRank > 5)
    return op->emitOpError()
           << "has an input of rank " << inputRank << ", expected 3 to 5";
  if (getRank() != inputRank - 2)
    return op->emitOpError() << "has a window of rank " << getRank() << " for "
                             << inputRank - 2 << " spatial axes";
  auto check = [&](StringRef name, ArrayRef<int64_t> values, int64_t count,
                   int64_t lowest) -> LogicalResult {
    if (static_cast<int64_t>(values.size()) != count)
      return op->emitOpError() << "has " << values.size() << " " << name
                               << ", expected " << count;
    for (int64_t value : values)
      if (value < lowest || value > kMaxWindowValue)
        return op->emitOpError() << "has " << value << " among its " << name
                                 << ", expected " << lowest << " to 2^30";
    return success();
  };
  Shape pads = padsBefore;
  pads.append(padsAfter);
  Shape knownSizes = sizes;
  llvm::replace(knownSizes, ShapedType::kDynamic, int64_t{1});
  return success(succeeded(check("window sizes", knownSizes, getRank(), 1)) &&
                 succeeded(check("strides", strides, getRank(), 1)) &&
                 succeeded(check("dilations", dilations, getRank(), 1)) &&
                 succeeded(check("pads", pads, 2 * getRank(), 0)));
}

FailureOr<Shape> Window::inferShape(Operation *op) const {
  if (failed(verify(op)))
    return failure();
  Shape shape(getTensorType(op->getOperand(0)).getShape());
  for (int64_t i : llvm::seq(getRank())) {
    int64_t &size = shape[getSpatialAxis(i)];
    if (ShapedType::isDynamic(size) || ShapedType::isDynamic(sizes[i])) {
      size = ShapedType::kDynamic;
      continue;
    }
    int64_t padded = size + padsBefore[i] + padsAfter[i];
    int64_t room = padded - getExtent(i) + (ceilMode ? strides[i] - 1 : 0);
    if (room < 0)
      return op->emitOpError() << "has a window of extent " << getExtent(i)
                               << " on a padded axis of size " << padded;
    int64_t last = room / strides[i];
    if (ceilMode && last * strides[i] >= size + padsBefore[i])
      --last;
    size = last + 1;
  }
  return shape;
}

bool Window::hasPadding() const {
  return llvm::any_of(llvm::concat<const int64_t>(padsBefore, padsAfter),
                      [](int64_t pad) { return pad != 0; });
}

std::pair<Shape, Shape> Window::getTensorPadding() const {
  Shape before(getRank() + 2, 0), after(getRank() + 2, 0);
  llvm::copy(padsBefore, before.begin() + getSpatialAxis(0));
  llvm::copy(padsAfter, after.begin() + getSpatialAxis(0));
  return {before, after};
}

Shape getChannelsLastPermutation(int64_t rank) {
  Shape permutation = {0};
  llvm::append_range(permutation, llvm::seq<int64_t>(2, rank));
  permutation.push_back(1);
  return permutation;
}

} // namespace qopt::qnn
