#include "passes/cpu/kernels/Schedule.h"

#include "lib/runtime/Abi.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {

Schedule::Schedule(Kernel &k, const Product &product, Type element,
                   const Size &numTiles, int64_t pixelsPerTile)
    : stepDepth(getStepDepth(element)),
      stepSize(product.getPanelWidth(k.isa) * stepDepth),
      numSteps(product.countSteps()), numTiles(numTiles), k(k),
      product(product),
      numPanels(product.countPanels(k.isa) * product.groups.extent),
      weightBytes((numPanels * numSteps).estimate() *
                  product.getPanelWidth(k.isa) * 4) {
  // A chunk's input is read once for each panel, and the weights once for each
  // chunk. So a chunk grows with the weights, while it fits the second cache.
  // Threads then split the larger of the two between them.
  constexpr int64_t kLeastBytes = 1 << 13, kMostBytes = 1 << 18;
  int64_t bytes = std::clamp(weightBytes, kLeastBytes, kMostBytes);
  int64_t pixelBytes = std::max(
      product.pixels.along.inputStride.estimate() * 4 / stepDepth, int64_t{1});
  Size chunks = divideUp(numTiles * pixelsPerTile * pixelBytes, bytes);
  chunk = divideUp(numTiles, product.hasConstantWeights ? chunks : 1);
}

Size Schedule::countJobs() const {
  return divideUp(numTiles, chunk) * chunk * numPanels;
}

Schedule::Job Schedule::locate(Int job) const {
  const Axis &groups = product.groups;
  Size panels = product.countPanels(k.isa);
  Int tileInChunk = job % chunk, panel = job / chunk % numPanels;
  Int group = groups.extent == 1 ? k.number(0) : panel / panels;
  Int panelInGroup = groups.extent == 1 ? panel : panel % panels;
  return {job / (chunk * numPanels) * chunk + tileInChunk,
          tileInChunk,
          panel,
          panel * (numSteps * stepSize),
          group * groups.inputStride,
          group * groups.outputStride +
              panelInGroup * (product.vectors * k.isa.lanes),
          panelInGroup};
}

/// Weights come from main memory, far slower than a panel's first tile would
/// use them. So each step of the chunk fetches its share of the next panel.
void Schedule::prefetchNextPanel(Address weights, const Job &job, Int step,
                                 int64_t count) const {
  constexpr int64_t kLeastBytes = 1 << 15;
  if (!product.hasConstantWeights || numPanels == 1 || chunk == 1 ||
      weightBytes < kLeastBytes)
    return;
  Size share = divideUp(stepSize, chunk);
  int64_t line = runtime::kAlignment * stepDepth / 4;
  Address next = weights + job.weights + numSteps * stepSize +
                 (job.tileInChunk * numSteps + step) * share;
  if (share.isFixed()) {
    for (int64_t i = 0; i < count * share.get(); i += line)
      k.prefetch(next + i);
    return;
  }
  // Enough for a chunk of two tiles. Larger ones fetch a line several times.
  int64_t most = divideCeilSigned(count * stepSize, 2 * line);
  for (int64_t i : llvm::seq(most))
    k.prefetch(next + share * (i * count) / most);
}

/// A tensor too large for the second cache streams through it. Each job fetches
/// its share of what the next chunk reads and writes.
void Schedule::prefetchNextChunk(Address input, Address output, Int job,
                                 Int later) const {
  constexpr int64_t kLeastBytes = 1 << 20, kMostLines = 128;
  if (!product.hasConstantWeights || chunk == numTiles)
    return;
  const Pixels &pixels = product.pixels;
  // An axis of one element has no stride.
  Axis outermost = pixels.along;
  for (const Axis &axis : pixels.outer)
    outermost = axis.extent == 1 ? outermost : axis;
  auto stream = [&](Address first, const Size &stride,
                    const Size &usedPerPixel) {
    int64_t bytes =
        getElementTypeOrSelf(first.buffer).getIntOrFloatBitWidth() / 8;
    Size whole = outermost.extent * stride, jobs = numTiles * numPanels;
    int64_t extent = whole.estimate();
    int64_t used =
        (pixels.countLines() * pixels.along.extent * usedPerPixel).estimate();
    int64_t share = divideCeilSigned(extent, jobs.estimate());
    int64_t lines = divideCeilSigned(share * bytes, runtime::kAlignment);
    if (extent * bytes < kLeastBytes || extent > 2 * used || lines > kMostLines)
      return;
    Address next =
        first + ((job + chunk * numPanels) * whole / jobs) + later * share;
    for (int64_t line : llvm::seq(lines))
      k.prefetch(next + line * runtime::kAlignment / bytes);
  };
  stream(input, outermost.inputStride, pixels.along.inputStride);
  stream(output, outermost.outputStride,
         product.groups.extent * product.columns);
}

} // namespace qopt::cpu
