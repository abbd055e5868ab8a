// kernel.conv, with mma.sync or directly.

#include "dialects/qnn/Elements.h"
#include "passes/gpu/ConvParts.h"
#include "passes/gpu/Generators.h"
#include "passes/gpu/TiledProduct.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace qopt::simt {
namespace {

/// The taps of a 5x5 window.
constexpr int64_t kMaxUnrolledTaps = 25;

struct StagedWeights {
  /// `[group][step][filter][kStageBytes]`, so that a stage's are contiguous.
  std::vector<int8_t> values;
  /// What the input's zero point takes from each filter's sum.
  std::vector<int32_t> corrections;
};

StagedWeights packForStages(kernel::ConvOp op, const Product &product) {
  std::vector<int8_t> weights = readWeights(op);
  int64_t columns = product.columns.get(),
          depth = product.depth.get() * product.operandBytes;
  int64_t filters = product.batches.get() * columns;
  int64_t steps = product.getSteps().get();
  StagedWeights packed;
  packed.values.resize(filters * steps * kStageBytes);
  for (int64_t filter : llvm::seq(filters)) {
    int64_t group = filter / columns, total = 0;
    for (int64_t i : llvm::seq(depth)) {
      int8_t weight = weights[filter * depth + i];
      int64_t stage = group * steps + i / kStageBytes;
      int64_t row = stage * columns + filter % columns;
      packed.values[row * kStageBytes + i % kStageBytes] = weight;
      total += weight;
    }
    packed.corrections.push_back(
        static_cast<int32_t>(-total * op.getInputZeroPoint()));
  }
  return packed;
}

/// With the filters innermost, so that neighbouring threads read neighbours.
template <typename T>
Value addTransposedWeights(Kernel &k, kernel::ConvOp op) {
  ConvSizes sizes(op);
  qnn::ElementsView<T> weights(op.getWeights());
  int64_t depth = sizes.taps * sizes.channels;
  std::vector<T> packed;
  for (int64_t i : llvm::seq(depth))
    for (int64_t filter : llvm::seq(sizes.groups * sizes.filters))
      packed.push_back(weights[filter * depth + i]);
  return k.addTable<T>(packed);
}

Value eraseSize(Kernel &k, Value buffer) {
  return memref::CastOp::create(
      k, MemRefType::get({ShapedType::kDynamic}, k.getI8Type()), buffer);
}

} // namespace

void generateTensorCoreConv(KernelSet &set, kernel::ConvOp op) {
  ConvSizes sizes(op);
  Product product = getProduct(op);
  int64_t stageDepth = product.getStageDepth();
  std::string problem = describeProblem(op);
  Tile tile = set.chooseTile(problem, rankTiles(product, set.architecture));
  Kernel k(set, op, "conv_" + tile.getName(), tile.countBlocks(product),
           tile.getThreads());
  k.describeTile(problem, tile.getName());
  k.describeWork(product.countWork());
  StagedWeights packed = packForStages(op, product);
  Value input = k.getInput(op.getInput());
  Value weights = addWeights(k, op, packed.values);
  Value corrections = op.getInputZeroPoint() != 0
                          ? k.addTable<int32_t>(packed.corrections)
                          : nullptr;
  Epilogue epilogue(k, op);

  // A copy can make zeros by itself. Any other padding needs a source.
  Value padding;
  if (op.getInputZeroPoint() != 0 &&
      !llvm::all_of(op.getPads(), std::logical_not())) {
    std::vector<int8_t> bytes(kVectorBytes,
                              static_cast<int8_t>(op.getInputZeroPoint()));
    padding = eraseSize(k, k.addTable<int8_t>(bytes));
    input = eraseSize(k, input);
  }

  auto readPixel = [&](Int group, Int pixel) -> RowReader {
    return [&, group, window = Window(k, op, pixel)](Int step, Int within) {
      // Where a step lies in one tap, all threads share this arithmetic.
      bool fillsSteps = sizes.channels % stageDepth == 0;
      Int depth = fillsSteps ? step * stageDepth : step * stageDepth + within;
      Int channel = sizes.taps == 1 ? depth : depth % sizes.channels;
      auto [offset, isInside] = window.locate(depth / sizes.channels);
      offset = offset + group * sizes.channels +
               (fillsSteps ? channel + within : channel);
      isInside = k.both(isInside, isWithinDepth(product, step, within));
      if (!padding)
        return Chunk{input, offset, isInside};
      return Chunk{k.choose(isInside, input, padding),
                   k.choose(isInside, offset, k.number(0)), nullptr,
                   /*isReused=*/true};
    };
  };
  auto readFilter = [&](Int group, Int filter) -> RowReader {
    int64_t stageSize = sizes.filters * stageDepth;
    Int start = group * (product.getSteps() * stageSize) + filter * stageDepth;
    return [=](Int step, Int within) {
      return Chunk{weights, start + within + step * stageSize, nullptr};
    };
  };
  auto write = [&](Int group, Int filter, ArrayRef<Run> runs) {
    Int channel = group * sizes.filters + filter;
    SmallVector<Run> corrected(runs);
    if (corrections) {
      Values terms = k.load(corrections, channel,
                            static_cast<int64_t>(runs.front().sums.size()));
      for (Run &run : corrected)
        for (auto [sum, term] : llvm::zip(run.sums, terms))
          sum = arith::AddIOp::create(k, sum, term);
    }
    epilogue.write(channel, corrected);
  };
  buildTiledProduct(k, product, tile, readPixel, readFilter, write);
  k.launch();
}

void generateDirectConv(KernelSet &set, kernel::ConvOp op) {
  ConvSizes sizes(op);
  bool isFloat = op.getWeights().getElementType().isF32();
  int64_t outputs = sizes.groups * sizes.filters;
  int64_t run = chooseRun(
      sizes.isDepthwise() ? outputs : sizes.filters,
      std::max(getElementBytes(op.getInput()), getElementBytes(op.getInit())));
  int64_t runsPerPixel = outputs / run;
  Size threads = sizes.pixels * runsPerPixel;
  Size blocks = divideUp(threads, kPlainBlock);
  Kernel k(set, op, sizes.isDepthwise() ? "depthwise" : "direct", blocks,
           kPlainBlock);
  Value input = k.getInput(op.getInput());
  Value weights = isFloat ? addTransposedWeights<float>(k, op)
                          : addTransposedWeights<int8_t>(k, op);
  Epilogue epilogue(k, op);

  Bounded position(k.getBlockIndex() * kPlainBlock + k.getThread(), threads,
                   blocks * kPlainBlock);
  Int pixel = position.clamped / runsPerPixel;
  Int filter = position.clamped % runsPerPixel * run;
  Window window(k, op, pixel);
  Value zero = isFloat ? k.real(0) : k.number(0).value;
  auto addProducts = [&](Int depth, Values sums) {
    auto [offset, isInside] = window.locate(depth / sizes.channels);
    offset = k.choose(isInside, offset, k.number(0)) +
             filter / sizes.filters * sizes.channels + depth % sizes.channels;
    Values xs = k.load(input, offset, sizes.isDepthwise() ? run : 1);
    Values ws = k.load(weights, depth * outputs + filter, run);
    for (auto [i, sum] : llvm::enumerate(sums)) {
      Value x = xs[i % xs.size()];
      if (isFloat) {
        sum = math::FmaOp::create(k, k.choose(isInside, x, zero), ws[i], sum);
        continue;
      }
      x = lower::buildWidened(k, x, /*isUnsigned=*/true,
                              k.number(op.getInputZeroPoint()).value);
      Value w = lower::buildWidened(k, ws[i], /*isUnsigned=*/false);
      sum = arith::AddIOp::create(
          k, arith::MulIOp::create(k, k.choose(isInside, x, zero), w), sum);
    }
    return sums;
  };
  Values sums = k.loop(0, sizes.taps * sizes.channels, kMaxUnrolledTaps,
                       Values(run, zero), addProducts);
  epilogue.write(filter, Run{pixel, position.isInside, sums});
  k.launch();
}

} // namespace qopt::simt
