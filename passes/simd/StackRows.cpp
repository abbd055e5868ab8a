// Space-to-depth for layers with few channels, such as a network's first. Each
// row of their window is too short to fill one of AMX's blocks.

#include "passes/cpu/Views.h"
#include "passes/simd/Amx.h"
#include "passes/simd/Generators.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::simd {

/// Rows that the window lacks get zeros.
static ElementsAttr stackWeights(ElementsAttr weights, int64_t rows) {
  ArrayRef<int64_t> shape = weights.getShapedType().getShape();
  int64_t height = shape[1], width = shape[2], channels = shape[3];
  int64_t bands = divideCeilSigned(height, rows);
  auto type = RankedTensorType::get({shape[0], bands, width, rows * channels},
                                    weights.getElementType());
  qnn::ElementsView<int8_t> old(weights);
  std::vector<int8_t> stacked(type.getNumElements());
  for (int64_t i : llvm::seq(weights.getNumElements())) {
    int64_t tap = i / channels, line = tap / width, row = line % height;
    int64_t band = line / height * bands + row / rows;
    stacked[((band * width + tap % width) * rows + row % rows) * channels +
            i % channels] = old[i];
  }
  return qnn::makeElements(type, stacked);
}

/// Line `i` of `target` interleaves the lines of `source` from `i * stride` on.
static void interleaveLines(Kernel &k, Value source, Value target,
                            int64_t stride) {
  ArrayRef<int64_t> shape = cast<MemRefType>(source.getType()).getShape();
  auto type = cast<MemRefType>(target.getType());
  SmallVector<int64_t> strides = getStaticLayout(source)->strides;
  int64_t lines = type.getDimSize(1), width = shape[2], channels = shape[3];
  int64_t depth = type.getDimSize(3), rows = depth / channels;
  int64_t pixels = std::min<int64_t>(width, k.isa.lanes),
          size = pixels * channels;
  Address input = k.open(source), output = k.open(target);
  k.implementation = "stack";
  k.work.bytes = 2 * type.getNumElements();
  k.runJobs(shape[0] * lines, [&](Int line) {
    k.loop(divideCeilSigned(width, pixels), [&](Int part) {
      Int first = (part * pixels).atMost(width - pixels);
      Value stacked = k.splat(k.getI8Type(), 0, size * rows);
      for (int64_t row : llvm::seq(rows)) {
        // Only zero weights meet a line beyond the last.
        Int from = (line % lines * stride + row).atMost(shape[1] - 1);
        Value values = k.load(input + line / lines * strides[0] +
                                  from * strides[1] + first * channels,
                              size);
        stacked = k.shuffle(stacked, values, size * rows, [&](int64_t i) {
          return i % depth / channels == row
                     ? size * rows + i / depth * channels + i % channels
                     : i;
        });
      }
      k.store(output + (line * width + first) * depth, stacked);
    });
  });
}

void stackRows(TaskSet &tasks, const Isa &isa, kernel::ConvOp op) {
  constexpr int64_t kMaxRows = 4, kMaxChannels = 4;
  ArrayRef<int64_t> window = op.getWeights().getShapedType().getShape();
  if (op.getStrides().size() != 2 || op.getGroups() != 1 ||
      !op.getWeights().getElementType().isInteger() ||
      llvm::count(op.getDilations(), 1) != 2 || window[3] > kMaxChannels ||
      getStaticLayout(op.getInput())->strides[2] != window[3])
    return;
  int64_t stride = op.getStrides().front(),
          rows = window[1] <= kMaxRows ? window[1] : stride;
  if (rows < 2 || rows > kMaxRows)
    return;
  int64_t bands = divideCeilSigned(window[1], rows),
          run = window[2] * window[3] * rows;
  if (chooseAmxBlock(isa, Pixels::of(op, /*mergesLines=*/true), run, bands,
                     INT64_MAX) == 0)
    return;

  SmallVector<int64_t> shape(op.getInput().getType().getShape());
  shape[1] = op.getInit().getType().getDimSize(1) + bands - 1;
  shape[3] *= rows;
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Value stacked =
      memref::AllocOp::create(host, MemRefType::get(shape, host.getI8Type()));
  Kernel k(tasks, isa, op);
  interleaveLines(k, op.getInput(), stacked, stride);
  op.getInputMutable().assign(stacked);
  op.setWeightsAttr(stackWeights(op.getWeights(), rows));
  op.setStrides({1, op.getStrides().back()});
}

} // namespace qopt::simd
