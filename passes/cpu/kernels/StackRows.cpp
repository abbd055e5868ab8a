// Space-to-depth, along the height only. It fills AMX's blocks where a layer
// has few channels, and its rows where a stride keeps short lines apart.

#include "passes/codegen/Views.h"
#include "passes/cpu/kernels/Amx.h"
#include "passes/cpu/kernels/Generators.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {

static constexpr int64_t kFewChannels = 4;

/// Rows that the window lacks get zeros.
static ElementsAttr stackWeights(ElementsAttr weights, int64_t rows) {
  ArrayRef<int64_t> shape = weights.getShapedType().getShape();
  int64_t height = shape[1], width = shape[2], channels = shape[3];
  int64_t bands = divideCeilSigned(height, rows);
  auto type = RankedTensorType::get({shape[0], bands, width, rows * channels},
                                    weights.getElementType());
  ArrayRef<char> old = qnn::getRawBytes(weights);
  std::vector<int8_t> stacked(type.getNumElements());
  for (int64_t tap : llvm::seq(weights.getNumElements() / channels)) {
    int64_t line = tap / width, row = line % height;
    int64_t band = line / height * bands + row / rows;
    int64_t first =
        ((band * width + tap % width) * rows + row % rows) * channels;
    for (int64_t i : llvm::seq(channels))
      stacked[first + i] =
          static_cast<int8_t>(old[old.size() > 1 ? tap * channels + i : 0]);
  }
  return qnn::makeElements(type, stacked);
}

/// A few pixels of each of `lines`, interleaved.
static void storeNarrowPixels(Kernel &k, ArrayRef<Address> lines, Address to,
                              int64_t width, int64_t channels) {
  int64_t depth = channels * static_cast<int64_t>(lines.size());
  int64_t pixels = std::min(width, k.isa.lanes), size = pixels * depth;
  k.loop(divideCeilSigned(width, pixels), [&](Int part) {
    Int first = (part * pixels).atMost(width - pixels);
    Value stacked = k.splat(k.getI8Type(), 0, size);
    for (int64_t row : llvm::seq(depth / channels)) {
      Value values = k.load(lines[row] + first * channels, pixels * channels);
      stacked = k.shuffle(stacked, values, size, [&](int64_t i) {
        return i % depth / channels == row
                   ? size + i / depth * channels + i % channels
                   : i;
      });
    }
    k.store(to + first * depth, stacked);
  });
}

static void storeWidePixels(Kernel &k, ArrayRef<Address> lines, Address to,
                            int64_t width, int64_t channels) {
  auto rows = static_cast<int64_t>(lines.size());
  int64_t size = k.isa.fitRegister(channels, 8);
  k.loop(width, [&](Int pixel) {
    k.loop(divideCeilSigned(channels, size), [&](Int part) {
      Int first = (part * size).atMost(channels - size);
      for (int64_t row : llvm::seq(rows))
        k.store(to + (pixel * rows + row) * channels + first,
                k.load(lines[row] + pixel * channels + first, size));
    });
  });
}

/// Line `i` of `target` interleaves the lines of `source` from `i * stride` on.
static void interleaveLines(Kernel &k, Value source, Value target,
                            int64_t stride) {
  ArrayRef<int64_t> shape = cast<MemRefType>(source.getType()).getShape();
  auto type = cast<MemRefType>(target.getType());
  Sizes strides = findLayout(source)->strides;
  int64_t lines = type.getDimSize(1), width = shape[2], channels = shape[3];
  int64_t depth = type.getDimSize(3);
  Address input = k.open(source), output = k.open(target);
  k.implementation = "stack";
  k.work.bytes = 2 * kernel::getCount(target).estimate();
  k.runJobs(kernel::getSizes(source)[0] * lines, [&](Int line) {
    // Only zero weights meet a line beyond the last.
    auto sources =
        llvm::map_to_vector(llvm::seq(depth / channels), [&](int64_t row) {
          return input + line / lines * strides[0] +
                 (line % lines * stride + row).atMost(shape[1] - 1) *
                     strides[1];
        });
    (channels <= kFewChannels ? storeNarrowPixels : storeWidePixels)(
        k, sources, output + line * (width * depth), width, channels);
  });
}

/// Whether stacking `rows` lines saves more than the copy takes.
static bool gainsFromStacking(const Isa &isa, kernel::ConvOp op, int64_t rows) {
  constexpr int64_t kMinFilters = 128;
  ArrayRef<int64_t> window = op.getWeights().getShapedType().getShape();
  int64_t channels = window[3], width = op.getInput().getType().getDimSize(2);
  Pixels pixels = Pixels::of(op, /*mergesLines=*/true);
  int64_t run = window[2] * channels * rows;
  int64_t bands = divideCeilSigned(window[1], rows);
  if (chooseAmxBlock(isa, pixels, run, bands, run * bands) == 0)
    return false;
  if (channels <= kFewChannels)
    return rows > 1;
  Sizes result = kernel::getSizes(op.getInit());
  Pixels stacked{{{result[1], width * channels, 0}, {result[0], 0, 0}},
                 {result[2], op.getStrides().back() * channels, 0}};
  return rows == window[1] && window[0] >= kMinFilters &&
         3 * countAmxStrips(stacked) <= 2 * countAmxStrips(pixels);
}

void stackRows(TaskSet &tasks, const Isa &isa, kernel::ConvOp op) {
  constexpr int64_t kMaxRows = 4;
  ArrayRef<int64_t> window = op.getWeights().getShapedType().getShape();
  if (op.getStrides().size() != 2 || op.getGroups() != 1 ||
      !op.getWeights().getElementType().isInteger(8) ||
      llvm::count(op.getDilations(), 1) != 2 ||
      ShapedType::isDynamicShape(
          op.getInput().getType().getShape().drop_front()) ||
      findLayout(op.getInput())->strides[2] != window[3])
    return;
  int64_t stride = op.getStrides().front();
  int64_t rows = window[1] <= kMaxRows ? window[1] : stride;
  if (rows > kMaxRows || !gainsFromStacking(isa, op, rows))
    return;

  Sizes shape = kernel::getSizes(op.getInput());
  shape[1] = op.getInit().getType().getDimSize(1) + (window[1] - 1) / rows;
  shape[3] *= rows;
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Value stacked = kernel::buildBuffer(host, shape, host.getI8Type());
  Kernel k(tasks, isa, op);
  interleaveLines(k, op.getInput(), stacked, stride);
  op.getInputMutable().assign(stacked);
  op.setWeightsAttr(stackWeights(op.getWeights(), rows));
  op.setStrides({1, op.getStrides().back()});
}

} // namespace qopt::cpu
