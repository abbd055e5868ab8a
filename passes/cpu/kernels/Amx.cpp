#include "passes/cpu/kernels/Amx.h"

#include "passes/cpu/kernels/Schedule.h"
#include "passes/cpu/kernels/TileUnit.h"

#include <numeric>

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {

static constexpr int64_t kTileRows = TileShapes::kMaxRows,
                         kRowBytes = TileShapes::kMaxRowBytes;
/// The last two registers hold weights. Before them is one for the input of
/// each strip, and the others hold sums.
static constexpr int64_t kWeightTile = 6;

namespace {
/// Cuts each line of pixels into strips of equal height, for a register's rows.
/// Where that takes fewer, neighbouring lines are joined into one, together
/// with the padding between them.
class Strips {
public:
  explicit Strips(const Pixels &pixels)
      : lines(pixels), length(pixels.along.extent) {
    if (pixels.outer.empty())
      return;
    const Axis &next = pixels.outer.front();
    if (!Sizes{length, pixels.along.inputStride, next.extent, next.inputStride}
             .areFixed() ||
        pixels.along.inputStride == 0)
      return;
    int64_t step = pixels.along.inputStride.get(),
            stride = next.inputStride.get();
    int64_t joined = (next.extent.get() - 1) * (stride / step) + length.get();
    if (stride % step != 0 || stride < length.get() * step ||
        divideCeilSigned(joined, kTileRows) >=
            (next.extent * countPerLine()).get())
      return;
    pitch = stride / step;
    outputPitch = next.outputStride;
    lines.along.extent = joined;
    lines.outer.erase(lines.outer.begin());
  }

  Size getLineLength() const { return lines.along.extent; }
  Size countPerLine() const { return divideUp(getLineLength(), kTileRows); }
  Size count() const { return countPerLine() * lines.countLines(); }
  Size getHeight() const { return divideUp(getLineLength(), countPerLine()); }
  int64_t getMaxHeight() const {
    return getHeight().isFixed() ? getHeight().get() : kTileRows;
  }
  /// How many rows, up to `most`, can be finished as a group.
  int64_t fitGroup(int64_t most) const {
    return pitch == 0 ? most
                      : std::gcd(std::gcd(most, getMaxHeight()),
                                 std::gcd(pitch, length.get()));
  }
  /// The rows that a strip shares with the one before.
  Int countShared(Int strip) const {
    return strip % countPerLine() * getHeight() - findStart(strip);
  }

  Int locateInput(Int strip) const {
    return lines.locate(strip / countPerLine(), findStart(strip)).first;
  }

  /// Builds `body` for the offset of a row's results, unless it is padding.
  void withOutput(Kernel &k, Int strip, Int row,
                  function_ref<void(Int)> body) const {
    Int line = strip / countPerLine(), position = findStart(strip) + row;
    if (pitch == 0)
      return body(lines.locate(line, position).second);
    k.when(position % pitch < length, [&] {
      body(lines.locate(line, position % pitch).second +
           position / pitch * outputPitch);
    });
  }

private:
  /// The last strip of a line shares rows with the one before.
  Int findStart(Int strip) const {
    return (strip % countPerLine() * getHeight())
        .atMost(getLineLength() - getHeight());
  }

  Pixels lines;
  /// Of the lines that were joined: their pixels, the rows from one to the next
  /// or else 0, and the elements from one to the next in the output.
  Size length;
  int64_t pitch = 0;
  Size outputPitch;
};
} // namespace

int64_t countAmxStrips(const Pixels &pixels) {
  return Strips(pixels).count().estimate();
}

int64_t chooseAmxBlock(const Isa &isa, const Pixels &pixels, int64_t run,
                       int64_t runs, int64_t extent) {
  int64_t blocks = divideCeilSigned(run, kRowBytes);
  int64_t steps = divideCeilSigned(run, 4 * blocks);
  if (!isa.hasAmx || 4 * steps > extent)
    return 0;
  // In cycles, for one vector of a strip. The sums go through memory.
  constexpr int64_t kBlockCycles = 16, kStoreCycles = 40;
  int64_t withVectors =
      runs * divideCeilSigned(run, 4) * Strips(pixels).getMaxHeight() / 2;
  return runs * blocks * kBlockCycles + kStoreCycles < withVectors ? 4 * steps
                                                                   : 0;
}

void chooseAmxTile(const Isa &isa, Product &product) {
  // A square tile loads least, but a wide one stores whole cache lines.
  constexpr int64_t kShallowBlocks = 4;
  bool isShallow = static_cast<int64_t>(product.steps.size()) <=
                   kShallowBlocks * product.blockSteps;
  product.rows = Strips(product.pixels).getMaxHeight();
  product.vectors =
      std::min(divideCeilSigned(product.columns.get(), isa.lanes),
               isShallow || product.extraVectors > 0 ? kMaxRowVectors : 2);
}

namespace {
/// It names the registers itself. They are not renamed, so loads must alternate
/// between two to overlap with the products.
class AmxBuilder {
public:
  AmxBuilder(Kernel &k, const Product &product)
      : k(k), product(product), cut(product.pixels),
        width(product.vectors + product.extraVectors), numStrips(cut.count()),
        strips(width <= 2 && numStrips != 1 ? 2 : 1),
        inputTile(kWeightTile - strips),
        schedule(k, product, k.getI8Type(), divideUp(numStrips, strips),
                 strips * product.rows),
        sums(k.allocate(k.getI32Type(),
                        strips * width * kTileRows * k.isa.lanes)) {
    std::vector<int64_t> firsts;
    for (int64_t i = 0; i < schedule.numSteps.get(); i += product.blockSteps)
      firsts.push_back(product.steps[i]);
    blockOffsets = k.addTable(firsts);
    k.implementation += " " + std::to_string(strips * product.rows) + "x" +
                        std::to_string(product.vectors * k.isa.lanes) + " amx";
  }

  void configure() {
    TileShapes shapes;
    for (int64_t tile : llvm::seq(TileShapes::kCount)) {
      bool isWeights = tile >= kWeightTile;
      bool isInput = tile >= inputTile && !isWeights;
      shapes.set(tile, isWeights ? product.blockSteps : product.rows,
                 isInput ? 4 * product.blockSteps : kRowBytes);
    }
    Address table = unit.addTable(shapes);
    if (Size height = cut.getHeight(); !height.isFixed()) {
      Address copy = k.allocate(k.getI8Type(), sizeof(shapes));
      k.store(copy, k.load(table, sizeof(shapes)));
      // An empty line has no jobs, but a register needs a row.
      Value rows = arith::MaxUIOp::create(k, k.repeat(height), k.repeat(1));
      rows = arith::TruncIOp::create(
          k, VectorType::get(k.isa.lanes, k.getI8Type()), rows);
      k.store(copy + offsetof(TileShapes, heights),
              k.slice(rows, 0, kWeightTile));
      table = copy;
    }
    unit.configure(table);
  }

  void release() { unit.release(); }

  /// Builds `body` for job `index`, if `isDue` and there is such a job. It is
  /// given the job's columns.
  void withJob(Value isDue, Int index,
               function_ref<void(const Schedule::Job &, int64_t)> body) {
    k.when(isDue, [&] {
      Schedule::Job job = schedule.locate(index);
      k.when(job.tile < schedule.numTiles, [&] {
        k.withPart(job.panelInGroup, product.columns,
                   product.vectors * k.isa.lanes,
                   [&](int64_t count) { body(job, count); });
      });
    });
  }

  void multiply(const Schedule::Job &job, int64_t count, Address input,
                Address weights) {
    SmallVector<int64_t> vectors = product.findVectors(k.isa, count);
    SmallVector<Address> inputs;
    for (int64_t strip : llvm::seq(strips)) {
      inputs.push_back(
          input + job.input +
          cut.locateInput((job.tile * strips + strip).atMost(numStrips - 1)));
      for (int64_t vector : vectors)
        unit.call("tilezero", strip * width + vector);
    }
    // A panel too large for the first cache should not evict the input.
    constexpr int64_t kCachedBytes = 1 << 15;
    StringRef loadWeights =
        schedule.numSteps.get() * schedule.stepSize > kCachedBytes
            ? "tileloaddt164"
            : "tileloadd64";
    k.loop(schedule.numSteps / product.blockSteps, [&](Int block) {
      Int step = block * product.blockSteps;
      Int offset = product.code.decode(k.loadIndex(blockOffsets + block));
      for (auto [index, vector] : llvm::enumerate(vectors)) {
        int64_t weightTile = kWeightTile + static_cast<int64_t>(index % 2);
        unit.move(loadWeights, weightTile,
                  weights + job.weights + step * schedule.stepSize +
                      vector * kRowBytes,
                  schedule.stepSize);
        for (int64_t strip : llvm::seq(strips)) {
          if (index == 0)
            unit.move("tileloadd64", inputTile + strip, inputs[strip] + offset,
                      product.pixels.along.inputStride);
          unit.call("tdpbusd",
                    {strip * width + vector, inputTile + strip, weightTile});
        }
      }
      schedule.prefetchNextPanel(weights, job, step, product.blockSteps);
    });
  }

  void storeSums(int64_t count) {
    for (int64_t strip : llvm::seq(strips))
      for (int64_t vector : product.findVectors(k.isa, count))
        unit.move("tilestored64", strip * width + vector,
                  sums + (strip * product.rows * width + vector) * k.isa.lanes,
                  width * kRowBytes);
  }

  void finishSums(const Schedule::Job &job, int64_t count, Address output,
                  Product::Start start, Product::Finish finish) {
    SmallVector<int64_t> vectors = product.findVectors(k.isa, count);
    Values starts = llvm::map_to_vector(
        vectors, [&](int64_t vector) { return start(job.panel, vector); });
    const Axis &along = product.pixels.along;
    auto finishRows = [&](Address to, Int rowInTile, int64_t rows) {
      Sums part(rows);
      for (int64_t row : llvm::seq(rows))
        for (auto [vector, first] : llvm::zip(vectors, starts))
          part[row].push_back(k.createOrFold<arith::AddIOp>(
              k.load(sums + rowInTile * (width * k.isa.lanes) +
                         (row * width + vector) * k.isa.lanes,
                     k.isa.lanes),
              first));
      finish(job.panel, std::move(part), {to, along.outputStride, count});
    };
    int64_t together = cut.fitGroup(std::max<int64_t>(
        kMaxRowVectors / static_cast<int64_t>(vectors.size()), 1));
    k.loop(strips, [&](Int stripInTile) {
      Int strip = job.tile * strips + stripInTile;
      auto finishFrom = [&](Int row, int64_t rows) {
        cut.withOutput(k, strip, row, [&](Int offset) {
          finishRows(output + job.output + offset,
                     stripInTile * product.rows + row, rows);
        });
      };
      auto finishStrip = [&](int64_t height) {
        int64_t shared = product.rows - height, left = height % together;
        if (height >= together)
          k.loop(height / together,
                 [&](Int i) { finishFrom(i * together + shared, together); });
        if (left > 0)
          finishFrom(k.number(product.rows - left), left);
      };
      k.when(strip < numStrips, [&] {
        if (cut.getLineLength().isFixed())
          return k.withPart(strip % cut.countPerLine(), cut.getLineLength(),
                            product.rows, finishStrip);
        Int shared = cut.countShared(strip);
        k.loopInPowers(
            k.number(cut.getHeight()) - shared, together,
            [&](Int row, int64_t rows) { finishFrom(row + shared, rows); });
      });
    });
  }

  const Schedule &getSchedule() const { return schedule; }

private:
  Kernel &k;
  TileUnit unit{k};
  const Product &product;
  Strips cut;
  /// A tile is `strips` of `width` vectors.
  int64_t width;
  Size numStrips;
  int64_t strips, inputTile;
  Schedule schedule;
  Address sums, blockOffsets;
};
} // namespace

void buildWithAmx(Kernel &k, const Product &product, Address input,
                  Address weights, Address output, Product::Start start,
                  Product::Finish finish) {
  using Job = const Schedule::Job &;
  AmxBuilder builder(k, product);
  k.runRange(builder.getSchedule().countJobs(), [&](Int begin, Int end) {
    builder.configure();
    // Vectors finish one job while the matrix unit works on the next.
    k.loop(begin, end + 1, [&](Int index) {
      auto differsFrom = [&](Int bound) {
        return arith::CmpIOp::create(k, arith::CmpIPredicate::ne, index.value,
                                     bound.value);
      };
      builder.withJob(differsFrom(end), index, [&](Job job, int64_t count) {
        builder.multiply(job, count, input, weights);
      });
      k.when(differsFrom(end), [&] {
        builder.getSchedule().prefetchNextChunk(input, output, index,
                                                k.number(0));
      });
      builder.withJob(differsFrom(begin), index + -1,
                      [&](Job job, int64_t count) {
                        builder.finishSums(job, count, output, start, finish);
                      });
      builder.withJob(differsFrom(end), index,
                      [&](Job, int64_t count) { builder.storeSums(count); });
    });
    builder.release();
  });
}

} // namespace qopt::cpu
