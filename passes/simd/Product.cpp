#include "passes/simd/Product.h"

#include "lib/runtime/Abi.h"
#include "passes/simd/Instructions.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::simd {

/// In issue slots. A step waits for its products, for its loads, or for the
/// step before it.
static double estimateStep(int64_t rows, int64_t vectors) {
  constexpr int64_t kLatency = 10;
  int64_t loads = rows + vectors;
  if (rows * vectors == 0)
    return 0;
  return static_cast<double>(std::max({rows * vectors, loads, kLatency})) +
         static_cast<double>(loads) / 4;
}

void Product::chooseTile(const Isa &isa) {
  // More rows would evict each other from the first cache.
  constexpr int64_t kMaxRows = 14, kMaxVectors = 4;
  // Each size of tile is code to compile.
  constexpr double kRemainderPenalty = 1.01;
  int64_t length = pixels.along.extent;
  int64_t width = divideCeilSigned(columns, isa.lanes);
  double best = INFINITY;
  for (int64_t v = std::min(width, kMaxVectors); v > 0; --v) {
    int64_t room = isa.registers / (v + extraVectors) - 1;
    for (int64_t r = std::min({length, room, kMaxRows}); r > 0; --r) {
      auto estimatePanel = [&](int64_t count) {
        count += count > 0 ? extraVectors : 0;
        int64_t whole = length / r;
        return static_cast<double>(whole) * estimateStep(r, count) +
               estimateStep(length % r, count);
      };
      int64_t whole = width / v;
      double cost = static_cast<double>(whole) * estimatePanel(v) +
                    estimatePanel(width % v);
      cost *= (length % r ? kRemainderPenalty : 1) *
              (width % v ? kRemainderPenalty : 1);
      if (cost < best)
        std::tie(best, rows, vectors) = std::tie(cost, r, v);
    }
  }
}

void Product::choosePairedTile(const Isa &isa) {
  // The more filters, the less likely that two steps fit for all of them.
  constexpr int64_t kMaxVectors = 2, kSums = 6;
  vectors = std::min(divideCeilSigned(columns, isa.lanes), kMaxVectors);
  rows = std::min(pixels.along.extent, kSums / vectors);
}

namespace {
class ProductBuilder {
public:
  ProductBuilder(Kernel &k, const Product &product, Address input)
      : k(k), product(product),
        stepDepth(getStepDepth(getElementTypeOrSelf(input.buffer))),
        numSteps(static_cast<int64_t>(product.steps.size())),
        stepSize(product.getPanelWidth(k.isa) * stepDepth),
        tilesPerLine(
            divideCeilSigned(product.pixels.along.extent, product.rows)),
        numTiles(tilesPerLine * product.pixels.countLines()),
        numPanels(product.countPanels(k.isa) * product.groups.extent) {
    auto isInOrder = [&](auto step) {
      return step.value() == static_cast<int64_t>(step.index()) * stepDepth;
    };
    if (!product.orders.empty())
      offsets = k.addTable(product.orders);
    else if (!llvm::all_of(llvm::enumerate(product.steps), isInOrder))
      offsets = k.addTable(product.steps);
    chooseChunk();
  }

  /// Passes a tile's sums through all the steps.
  Sums accumulate(Address input, Address weights, Int panel, Int tileInChunk,
                  int64_t rows, ArrayRef<int64_t> vectors,
                  const Values &starts) {
    Values sums;
    for ([[maybe_unused]] int64_t row : llvm::seq(rows))
      llvm::append_range(sums, starts);
    Address packed = weights + panel * (numSteps * stepSize);
    std::optional<Address> order = offsets;
    if (!product.orders.empty())
      order = *offsets + panel * (numSteps + 1) + 1;
    auto loadStep = [&](Int step) {
      int64_t size = k.isa.lanes * stepDepth;
      prefetchNextPanel(packed, tileInChunk * numSteps + step);
      return Operands{
          input + (order ? k.loadIndex(*order + step) : step * stepDepth),
          llvm::map_to_vector(vectors, [&](int64_t vector) {
            return k.load(packed + step * stepSize + vector * size, size);
          })};
    };
    auto takeOne = [&](Int step, Values next) {
      return addStep(loadStep(step), std::move(next));
    };
    if (product.orders.empty()) {
      sums = k.loop(numSteps, sums, takeOne);
    } else {
      Int paired = k.loadIndex(*order + -1) * 2;
      sums = k.loop(k.number(0), paired, 2, sums, [&](Int step, Values next) {
        Operands first = loadStep(step);
        return addSteps(first, loadStep(step + 1), std::move(next));
      });
      sums = k.loop(paired, k.number(numSteps), 1, sums, takeOne);
    }
    Sums tile;
    for (int64_t row : llvm::seq(rows))
      tile.emplace_back(
          ArrayRef(sums).slice(row * starts.size(), starts.size()));
    return tile;
  }

  Kernel &k;
  const Product &product;
  int64_t stepDepth, numSteps, stepSize, tilesPerLine, numTiles, numPanels;
  /// The tiles that go through one panel before the next is started.
  int64_t chunk = 0;

private:
  struct Operands {
    Address input;
    Values weights;
  };

  Value loadRow(const Operands &step, size_t row) {
    return broadcastLane(
        k, k.load(step.input + static_cast<int64_t>(row) *
                                   product.pixels.along.inputStride,
                  product.stepWidth, stepDepth));
  }

  Values addStep(const Operands &step, Values sums) {
    Value *sum = sums.begin();
    for (size_t row = 0; sum != sums.end(); ++row) {
      Value lane = loadRow(step, row);
      for (Value vector : step.weights) {
        *sum = multiplyAdd(k, *sum, lane, vector);
        ++sum;
      }
    }
    return sums;
  }

  Values addSteps(const Operands &first, const Operands &second, Values sums) {
    Value *sum = sums.begin();
    for (size_t row = 0; sum != sums.end(); ++row) {
      Value lanes[] = {loadRow(first, row), loadRow(second, row)};
      for (auto [one, other] : llvm::zip(first.weights, second.weights)) {
        Value pairs = multiplyPairs(k, lanes[0], one);
        pairs =
            arith::AddIOp::create(k, pairs, multiplyPairs(k, lanes[1], other));
        *sum = addPairs(k, *sum, pairs);
        ++sum;
      }
    }
    return sums;
  }

  int64_t getPanelBytes() const {
    return numSteps * product.getPanelWidth(k.isa) * 4;
  }

  /// A chunk's input is read once for each panel, and the weights once for each
  /// chunk. So a chunk grows with the weights, while it fits the second cache.
  /// Threads then split the larger of the two between them.
  void chooseChunk() {
    constexpr int64_t kLeastBytes = 1 << 13, kMostBytes = 1 << 18;
    int64_t bytes =
        std::clamp(numPanels * getPanelBytes(), kLeastBytes, kMostBytes);
    int64_t pixelBytes =
        std::max(product.pixels.along.inputStride * 4 / stepDepth, int64_t{1});
    int64_t chunks =
        divideCeilSigned(numTiles * product.rows * pixelBytes, bytes);
    chunk = divideCeilSigned(numTiles, product.hasConstantWeights ? chunks : 1);
  }

  /// Weights come from main memory, far slower than a panel's first tile would
  /// use them. So each step of the chunk fetches its share of the next panel.
  void prefetchNextPanel(Address panel, Int stepInChunk) {
    constexpr int64_t kLeastBytes = 1 << 15;
    if (!product.hasConstantWeights || numPanels == 1 || chunk == 1 ||
        numPanels * getPanelBytes() < kLeastBytes)
      return;
    int64_t share = divideCeilSigned(stepSize, chunk);
    Address next = panel + stepInChunk * share + numSteps * stepSize;
    for (int64_t i = 0; i < share; i += runtime::kAlignment * stepDepth / 4)
      k.prefetch(next + i);
  }

  /// Absent if the steps follow each other.
  std::optional<Address> offsets;
};
} // namespace

void Product::build(Kernel &k, Address input, Address weights, Address output,
                    function_ref<Value(Int, int64_t)> start,
                    function_ref<void(Int, Sums, Destination)> finish) const {
  ProductBuilder builder(k, *this, input);
  int64_t chunk = builder.chunk, panels = countPanels(k.isa);
  int64_t width = vectors * k.isa.lanes;
  k.implementation += " " + std::to_string(rows) + "x" + std::to_string(width);

  auto buildTile = [&](Int tile, Int tileInChunk, Int panel) {
    Int position = tile % builder.tilesPerLine;
    Int group = groups.extent == 1 ? k.number(0) : panel / panels;
    Int ownPanel = groups.extent == 1 ? panel : panel % panels;
    auto offsets = pixels.locate(tile / builder.tilesPerLine, position * rows);
    Address from = input + offsets.first + group * groups.inputStride;
    Address to = output + offsets.second + group * groups.outputStride +
                 ownPanel * width;
    k.withPart(ownPanel, columns, width, [&](int64_t count) {
      auto used =
          llvm::to_vector(llvm::seq(divideCeilSigned(count, k.isa.lanes)));
      llvm::append_range(used, llvm::seq(vectors, vectors + extraVectors));
      Values starts = llvm::map_to_vector(
          used, [&](int64_t vector) { return start(panel, vector); });
      k.withPart(position, pixels.along.extent, rows, [&](int64_t height) {
        finish(panel,
               builder.accumulate(from, weights, panel, tileInChunk, height,
                                  used, starts),
               {to, pixels.along.outputStride, count});
      });
    });
  };
  int64_t jobsPerChunk = chunk * builder.numPanels;
  k.runJobs(
      divideCeilSigned(builder.numTiles, chunk) * jobsPerChunk, [&](Int job) {
        Int tileInChunk = job % chunk, panel = job / chunk % builder.numPanels;
        Int tile = job / jobsPerChunk * chunk + tileInChunk;
        k.when(tile < builder.numTiles,
               [&] { buildTile(tile, tileInChunk, panel); });
      });
}

} // namespace qopt::simd
