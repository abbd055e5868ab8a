#include "passes/cpu/kernels/Product.h"

#include "passes/cpu/kernels/Amx.h"
#include "passes/cpu/kernels/Instructions.h"
#include "passes/cpu/kernels/Schedule.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {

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
  constexpr int64_t kMaxRows = 14;
  // Each size of tile is code to compile.
  constexpr double kRemainderPenalty = 1.01;
  // An open line counts as one that every tile divides.
  constexpr int64_t kOpenLength = 360360;
  int64_t length =
      pixels.along.extent.isFixed() ? pixels.along.extent.get() : kOpenLength;
  int64_t width = columns.isFixed() ? divideCeilSigned(columns.get(), isa.lanes)
                                    : kMaxRowVectors;
  double best = INFINITY;
  for (int64_t v = std::min(width, kMaxRowVectors); v > 0; --v) {
    if (!columns.isFixed() && width % v != 0)
      continue;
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
  vectors = std::min(divideCeilSigned(columns.get(), isa.lanes), kMaxVectors);
  rows = pixels.along.extent.isFixed()
             ? std::min(pixels.along.extent.get(), kSums / vectors)
             : kSums / vectors;
}

SmallVector<int64_t> Product::findVectors(const Isa &isa, int64_t count) const {
  auto used = llvm::to_vector(llvm::seq(divideCeilSigned(count, isa.lanes)));
  llvm::append_range(used, llvm::seq(vectors, vectors + extraVectors));
  return used;
}

namespace {
class ProductBuilder {
public:
  ProductBuilder(Kernel &k, const Product &product, const Schedule &schedule)
      : k(k), product(product), schedule(schedule) {
    auto isInOrder = [&](auto step) {
      return step.value() == static_cast<int64_t>(step.index()) * stepDepth;
    };
    if (!product.orders.empty())
      offsets = k.addTable(product.orders);
    else if (!product.code.isPlain() ||
             !llvm::all_of(llvm::enumerate(product.steps), isInOrder))
      offsets = k.addTable(product.steps);
  }

  /// Passes a tile's sums through all the steps.
  Sums accumulate(Address input, Address weights, const Schedule::Job &job,
                  int64_t rows, ArrayRef<int64_t> vectors,
                  const Values &starts) {
    Values sums;
    for ([[maybe_unused]] int64_t row : llvm::seq(rows))
      llvm::append_range(sums, starts);
    Address packed = weights + job.weights;
    std::optional<Address> order = offsets;
    if (!product.orders.empty())
      order = *offsets + job.panel * (numSteps + 1) + 1;
    auto loadStep = [&](Int step) {
      int64_t size = k.isa.lanes * stepDepth;
      schedule.prefetchNextPanel(weights, job, step, 1);
      Int offset = order
                       ? product.code.decode(k.loadIndex(*order + step))
                       : (product.hasWordWeights ? step / 2 : step) * stepDepth;
      return Operands{
          input + offset, llvm::map_to_vector(vectors, [&](int64_t vector) {
            return k.load(packed + step * stepSize + vector * size, size);
          })};
    };
    auto takeOne = [&](Int step, Values next) {
      return addStep(loadStep(step), std::move(next));
    };
    if (product.hasWordWeights) {
      sums = k.loop(numSteps / 2, sums, [&](Int pair, Values next) {
        next = addWords(loadStep(pair * 2), 0, std::move(next));
        return addWords(loadStep(pair * 2 + 1), 1, std::move(next));
      });
    } else if (product.orders.empty()) {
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

private:
  struct Operands {
    Address input;
    Values weights;
  };

  Value loadRow(const Operands &step, size_t row) {
    return broadcastLane(k,
                         k.load(step.input + product.pixels.along.inputStride *
                                                 static_cast<int64_t>(row),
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

  Values addWords(const Operands &step, size_t parity, Values sums) {
    Value *sum = sums.begin();
    for (size_t row = 0; sum != sums.end(); ++row) {
      Value lane =
          splitIntoWords(k, loadRow(step, row), /*isSigned=*/false)[parity];
      for (Value vector : step.weights) {
        *sum =
            multiplyAdd(k, *sum, lane, k.reinterpret(vector, k.getI16Type()));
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

  Kernel &k;
  const Product &product;
  const Schedule &schedule;
  int64_t stepDepth = schedule.stepDepth, stepSize = schedule.stepSize;
  Size numSteps = schedule.numSteps;
  /// Absent if the steps follow each other.
  std::optional<Address> offsets;
};
} // namespace

/// Cuts a range at each multiple of `size`. `body` gets the number of a piece,
/// and the part of it that is in the range.
static void forEachPiece(Kernel &k, Int begin, Int end, const Size &size,
                         function_ref<void(Int, Int, Int)> body) {
  // If the range is empty, an open size may be 0.
  k.when(arith::CmpIOp::create(k, arith::CmpIPredicate::ult, begin.value,
                               end.value),
         [&] {
           k.loop(begin / size, (end + (size - 1)) / size, [&](Int piece) {
             Int first = piece * size;
             body(piece, begin.atLeast(first) - first,
                  (end - first).atMost(size));
           });
         });
}

void Product::build(Kernel &k, Address input, Address weights, Address output,
                    Start start, Finish finish) const {
  if (blockSteps > 0)
    return buildWithAmx(k, *this, input, weights, output, start, finish);
  Size tilesPerLine = divideUp(pixels.along.extent, rows);
  Schedule schedule(k, *this, getElementTypeOrSelf(input.buffer),
                    tilesPerLine * pixels.countLines(), rows);
  ProductBuilder builder(k, *this, schedule);
  int64_t width = vectors * k.isa.lanes;
  k.implementation += " " + std::to_string(rows) + "x" + std::to_string(width);

  const Axis &along = pixels.along;
  const Size &runLength = schedule.getRunLength();
  // `run` is the first job of a run, of which this does the tiles from `first`
  // to `last`.
  auto buildTiles = [&](Int run, Schedule::Job job, Int first, Int last,
                        int64_t count) {
    SmallVector<int64_t> used = findVectors(k.isa, count);
    Int firstInChunk = job.tile;
    auto buildLine = [&](Int line, Int begin, Int end) {
      auto offsets = pixels.locate(line, k.number(0));
      Address from = input + offsets.first + job.input;
      Address to = output + offsets.second + job.output;
      k.loop(begin, end, [&](Int position) {
        job.tileInChunk = line * tilesPerLine + position - firstInChunk;
        schedule.prefetchNextChunk(input, output, run, job.tileInChunk);
        Values starts = llvm::map_to_vector(
            used, [&](int64_t vector) { return start(job.panel, vector); });
        k.coverPart(
            position, along.extent, rows, [&](Int skipped, int64_t height) {
              Int pixel = position * rows + skipped;
              finish(
                  job.panel,
                  builder.accumulate(from + pixel * along.inputStride, weights,
                                     job, height, used, starts),
                  {to + pixel * along.outputStride, along.outputStride, count});
            });
      });
    };
    if (pixels.countLines() == 1)
      return buildLine(k.number(0), first, last);
    forEachPiece(k, first, last, tilesPerLine, buildLine);
  };
  // Finding each tile by division would take a quarter of a light layer's time.
  k.runRange(schedule.countJobs(), [&](Int begin, Int end) {
    forEachPiece(k, begin, end, runLength, [&](Int index, Int first, Int last) {
      Int run = index * runLength;
      Schedule::Job job = schedule.locate(run);
      k.withPart(job.panelInGroup, columns, width, [&](int64_t count) {
        buildTiles(run, job, (job.tile + first).atMost(schedule.numTiles),
                   (job.tile + last).atMost(schedule.numTiles), count);
      });
    });
  });
}

} // namespace qopt::cpu
