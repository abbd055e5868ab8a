#include "passes/gpu/ConvParts.h"

#include "passes/gpu/Mma.h"

using namespace mlir;

namespace qopt::simt {

ConvSizes::ConvSizes(kernel::ConvOp op) : groups(op.getGroupsAttr().getInt()) {
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape();
  pixels = multiplyAll(kernel::getSizes(op.getInit()).view().drop_back());
  taps = ShapedType::getNumElements(weights.drop_front().drop_back());
  channels = weights.back();
  filters = weights.front() / groups;
  elementBytes = getElementBytes(op.getInput());
}

Product getProduct(kernel::ConvOp op) {
  ConvSizes sizes(op);
  Product product{sizes.groups,       sizes.pixels,
                  sizes.filters,      sizes.taps * sizes.channels,
                  sizes.elementBytes, getElementBytes(op.getInit())};
  product.hasOpenImage = ShapedType::isDynamicShape(
      op.getInput().getType().getShape().drop_front());
  product.isRhsRounded = true;
  return product;
}

std::vector<int8_t> readWeights(kernel::ConvOp op) {
  int64_t count = op.getWeights().getNumElements();
  std::vector<int8_t> bytes(count * getElementBytes(op.getInput()));
  if (op.getWeights().getElementType().isInteger()) {
    qnn::ElementsView<int8_t> weights(op.getWeights());
    for (int64_t i : llvm::seq(count))
      bytes[i] = weights[i];
    return bytes;
  }
  qnn::ElementsView<float> weights(op.getWeights());
  for (int64_t i : llvm::seq(count)) {
    float rounded = roundToTf32(weights[i]);
    std::memcpy(&bytes[i * sizeof(float)], &rounded, sizeof(float));
  }
  return bytes;
}

Value addWeights(Kernel &k, kernel::ConvOp op, ArrayRef<int8_t> bytes) {
  auto type = RankedTensorType::get(static_cast<int64_t>(bytes.size()) /
                                        getElementBytes(op.getInput()),
                                    getElementTypeOrSelf(op.getInput()));
  return k.addTable(qnn::makeElements(
      type, {reinterpret_cast<const char *>(bytes.data()), bytes.size()}));
}

Window::Window(Kernel &k, kernel::ConvOp op, Int pixel)
    : k(&k), origin(k.number(0)) {
  Sizes input = kernel::getSizes(op.getInput());
  Sizes output = kernel::getSizes(op.getInit());
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape();
  ArrayRef<int64_t> pads = op.getPads();
  size_t rank = op.getStrides().size();
  Size stride = input.back();
  if (input.view().drop_back() == output.view().drop_back() &&
      ConvSizes(op).taps == 1 && llvm::all_of(pads, std::logical_not())) {
    origin = pixel * stride;
    return;
  }
  for (size_t i : llvm::reverse(llvm::seq(rank))) {
    // It wraps around in the padding, where it then compares as too large.
    Int start = pixel % output[i + 1] * op.getStrides()[i] + -pads[i];
    axes.push_back({start, weights[i + 1], op.getDilations()[i], input[i + 1],
                    stride, pads[i] + pads[rank + i] > 0});
    origin = origin + start * stride;
    pixel = pixel / output[i + 1];
    stride *= input[i + 1];
  }
  origin = origin + pixel * stride;
}

Window::Tap Window::locate(Int tap) const {
  Int offset = k->number(0);
  Value isInside;
  for (const Axis &axis : axes) {
    Int shift = tap % axis.taps * axis.dilation;
    offset = offset + shift * axis.stride;
    if (axis.isPadded)
      isInside = k->both(isInside, axis.start + shift < axis.size);
    tap = tap / axis.taps;
  }
  return {origin + offset, isInside};
}

} // namespace qopt::simt
