// A dense layer with its weights in blocks. A lane belongs to one column of the
// result, so no sum crosses lanes. The weights are the unsigned side of each
// product, and a tile of any height reads them in one sequential stream.

#include "dialects/qnn/Number.h"
#include "passes/codegen/Views.h"
#include "passes/cpu/kernels/Epilogue.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Instructions.h"
#include "passes/cpu/kernels/TileUnit.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {
namespace {
using qnn::Number;

/// The input in 8 bits. A *span* of it has one scale.
struct RoundedRows {
  /// The products of 32 bytes by 4 bits can be summed in 16 bits, two to a
  /// lane.
  static constexpr int64_t kLongestSpan = 32;

  explicit RoundedRows(kernel::BlockDenseOp op)
      : count(kernel::getSizes(op.getInput())[0]),
        depth(op.getInput().getType().getDimSize(1)),
        span(std::min(op.getBlockSizeAttr().getInt(), kLongestSpan)),
        spans(divideCeilSigned(depth, span)) {
    ImplicitLocOpBuilder host(op.getLoc(), op);
    bytes = kernel::buildBuffer(host, {count, spans * span}, host.getI8Type());
    factors = kernel::buildBuffer(host, {count, spans * 2}, host.getF32Type());
  }

  Size count;
  int64_t depth, span, spans;
  /// A span's factors are its scale, and minus the sum of its real values.
  Value bytes, factors;
};

Number convertToReal(Kernel &k, Value integers) {
  return {&k, arith::SIToFPOp::create(
                  k, VectorType::get(k.isa.lanes, k.getF32Type()), integers)};
}

void roundSpan(Kernel &k, Address from, int64_t count, int64_t span,
               Address bytes, Address factors) {
  int64_t lanes = k.isa.lanes;
  auto combineLanes = [&](Number vector, auto combine) {
    for (int64_t half = lanes / 2; half > 0; half /= 2)
      vector = (vector.*combine)(
          Number{&k, k.shuffle(vector.value, vector.value, lanes,
                               [&](int64_t i) { return i ^ half; })});
    return vector;
  };
  SmallVector<Number> parts;
  Number peak{&k, k.splat(k.getF32Type(), FLT_MIN * INT8_MAX)};
  for (int64_t at = 0; at < span; at += lanes) {
    parts.push_back(
        {&k, at < count ? k.load(from + at, std::min(lanes, count - at), lanes)
                        : k.splat(k.getF32Type(), 0)});
    // Magnitudes are in the order of their bits, in which NaN is the greatest.
    Value magnitude = parts.back().apply<math::AbsFOp>().value;
    peak = Number{&k, k.reinterpret(magnitude, k.getI32Type())}.atLeast(
        Number{&k, k.reinterpret(peak.value, k.getI32Type())});
  }
  peak.value =
      k.reinterpret(combineLanes(peak, &Number::atLeast).value, k.getF32Type());
  Number factor = peak.lift(INT8_MAX) / peak, scale = peak * (1.0 / INT8_MAX);
  Number sum{&k, k.splat(k.getI32Type(), 0)};
  Values levels;
  for (Number part : parts) {
    levels.push_back(roundToIntegers(k, (part * factor).value));
    sum = sum + Number{&k, levels.back()};
  }
  for (int64_t at = 0; at < span; at += kMaxRowVectors * lanes) {
    ArrayRef<Value> some =
        ArrayRef(levels).drop_front(at / lanes).take_front(kMaxRowVectors);
    k.store(bytes + at, k.slice(saturateToBytes(k, some, /*isUnsigned=*/false),
                                0, static_cast<int64_t>(some.size()) * lanes));
  }
  Number total = convertToReal(k, combineLanes(sum, &Number::operator+).value);
  k.store(factors, k.slice(scale.value, 0, 1));
  k.store(factors + 1, k.slice((-total * scale).value, 0, 1));
}

void roundRows(TaskSet &tasks, const Isa &isa, kernel::BlockDenseOp op,
               const RoundedRows &rows) {
  Kernel k(tasks, isa, op);
  k.implementation = "round";
  k.work.bytes = kernel::getBytes(op.getInput()).estimate();
  Address input = k.open(op.getInput()), bytes = k.open(rows.bytes),
          factors = k.open(rows.factors);
  Size stride = findLayout(op.getInput())->strides[0];
  k.runJobs(rows.count, [&](Int row) {
    k.loopInParts(rows.depth, rows.span, [&](Int first, int64_t count) {
      Int span = row * rows.spans + first / rows.span;
      roundSpan(k, input + row * stride + first, count, rows.span,
                bytes + span * rows.span, factors + span * 2);
    });
  });
}

class BlockProduct {
public:
  BlockProduct(Kernel &k, kernel::BlockDenseOp op, const RoundedRows &rows)
      : k(k), op(op), rows(rows) {
    if (op.getZeroPoints())
      zeroPoints = k.open(op.getZeroPoints());
    if (k.isa.hasAmx &&
        (!rows.count.isFixed() || rows.count.get() >= kStripRows))
      prepareAmx();
  }

  void build() {
    // So many rounded rows stay in the second cache while the panels go by.
    constexpr int64_t kChunkBytes = 256 << 10;
    int64_t unit = amx ? kStripRows : tileRows;
    int64_t chunk =
        std::max<int64_t>(kChunkBytes / rows.depth / unit, 1) * unit;
    int64_t columns = op.getInit().getType().getDimSize(1);
    int64_t panels = divideCeilSigned(columns, kPanel);
    Size stride = findLayout(op.getInit())->strides[0];
    Epilogue epilogue(k, op);
    k.runJobs(divideUp(rows.count, chunk) * panels, [&](Int job) {
      Int panel = job % panels, first = job / panels * chunk;
      k.withPart(panel, columns, kPanel, [&](int64_t width) {
        int64_t vectors = divideCeilSigned(width, lanes);
        auto finish = [&](Int row, const Sums &sums) {
          Int column = panel * kPanel;
          epilogue.finish(
              sums, column,
              {epilogue.getOutput() + row * stride + column, stride, width});
        };
        Int end = (first + chunk).atMost(rows.count), start = first;
        if (amx) {
          start = end - (end - first) % kStripRows;
          multiplyStrips(first, start, panel, vectors, finish);
        }
        auto buildTile = [&](Int row, int64_t height) {
          finish(start + row,
                 multiplyTile(start + row, height, panel, vectors));
        };
        if (rows.count.isFixed() && rows.count.get() <= chunk)
          k.loopInParts(amx ? rows.count.get() % kStripRows : rows.count.get(),
                        tileRows, buildTile);
        else
          k.loopInPowers(end - start, tileRows, buildTile);
      });
    });
  }

private:
  static constexpr int64_t kPanel = kernel::BlockDenseOp::kPanelRows,
                           kStep = kernel::BlockDenseOp::kStepBytes;
  /// AMX takes a strip of rows through several spans at a time, each with a
  /// register for its sums. Two registers take turns for the input, and two for
  /// the weights.
  static constexpr int64_t kStripRows = TileShapes::kMaxRows, kSpansAtOnce = 4,
                           kInputTile = 4, kWeightTile = 6,
                           kTileRowBytes = kPanel * kStep;

  /// The real sums are needed only once in a span, and may leave the registers.
  /// That pays where unpacking is the greater part of the work.
  int64_t chooseTileRows() const {
    constexpr int64_t kMostRows = 8;
    int64_t perRow = kPanel / lanes * (splitsBytes ? 2 : 1);
    int64_t room = hasPairs ? k.isa.registers : k.isa.registers * 2 / 3;
    return std::clamp<int64_t>(room / perRow, 1, kMostRows);
  }

  Value takeHalf(Value bytes, bool isHigh) {
    Value words = k.reinterpret(bytes, k.getI16Type());
    if (isHigh)
      words = arith::ShRUIOp::create(
          k, words, k.splat(k.getI16Type(), 4, getWidth(words)));
    return arith::AndIOp::create(k, k.reinterpret(words, k.getI8Type()),
                                 k.splat(k.getI8Type(), 15, getWidth(bytes)));
  }

  /// A null `sum` is zero. With pairs, sums have 16 bits.
  Value addProducts(Value sum, Value weights, Value inputs) {
    if (!hasPairs)
      return multiplyAdd(k, sum ? sum : k.splat(k.getI32Type(), 0), weights,
                         inputs);
    Value pairs = multiplyPairs(k, weights, inputs);
    return sum ? arith::AddIOp::create(k, sum, pairs) : pairs;
  }

  /// Gives the tile's integer sums, row by row.
  Values multiplySpan(Address input, int64_t height, Address weights,
                      int64_t vectors) {
    Values low(height * vectors), high(splitsBytes ? low.size() : 0);
    auto addAll = [&](Values &sums, const Values &parts, int64_t at) {
      for (int64_t row : llvm::seq(height)) {
        Value lane = broadcastLane(
            k, k.load(input + (row * rows.spans * rows.span + at), kStep));
        for (auto [sum, part] :
             llvm::zip(MutableArrayRef(sums).drop_front(row * vectors), parts))
          sum = addProducts(sum, part, lane);
      }
    };
    for (int64_t step : llvm::seq(spanSteps)) {
      Values stored = llvm::map_to_vector(llvm::seq(vectors), [&](int64_t i) {
        return k.load(weights + (step * kPanel + i * lanes) * kStep,
                      lanes * kStep);
      });
      auto takeHalves = [&](bool isHigh) -> Values {
        return llvm::map_to_vector(
            stored, [&](Value bytes) { return takeHalf(bytes, isHigh); });
      };
      int64_t at = step * rows.span / spanSteps;
      addAll(low, bits == 4 || splitsBytes ? takeHalves(false) : stored, at);
      if (bits == 4)
        addAll(low, takeHalves(true), at + kStep);
      else if (splitsBytes)
        addAll(high, takeHalves(true), at);
    }
    if (hasPairs)
      for (Value &sum : low)
        sum = addPairs(k, k.splat(k.getI32Type(), 0), sum);
    for (auto [sum, upper] : llvm::zip(low, high))
      sum = multiplyAdd(k, sum, upper, k.splat(k.getI16Type(), 16, 2 * lanes));
    return low;
  }

  Value loadWide(Address from) {
    return arith::ExtUIOp::create(k, VectorType::get(lanes, k.getI32Type()),
                                  k.load(from, lanes));
  }
  Value loadScales(Int at) {
    if (getElementTypeOrSelf(op.getScales()).isF32())
      return k.load(scales + at, lanes);
    return k.reinterpret(arith::ShLIOp::create(k, loadWide(scales + at),
                                               k.splat(k.getI32Type(), 16)),
                         k.getF32Type());
  }
  /// As the products read the weights.
  Value loadZeroPoints(Int at) {
    Number stored{&k, zeroPoints ? loadWide(*zeroPoints + at)
                                 : k.splat(k.getI32Type(), 1 << (bits - 1))};
    return convertToReal(k, (stored - getInputShift(k.isa)).value).value;
  }

  Address locateWeights(Int panel, Int span) {
    return values + (panel * (blocks * perBlock) + span) * spanBytes;
  }

  /// Scales the integer sums of one span, and adds them to `reals`.
  void addSpan(Values &reals, Int row, Int panel, Int span, int64_t vectors,
               function_ref<Value(int64_t row, int64_t vector)> getSum) {
    int64_t height = static_cast<int64_t>(reals.size()) / vectors;
    Address first = factors + (row * rows.spans + span) * 2;
    for (int64_t vector : llvm::seq(vectors)) {
      Int at = (panel * blocks + span / perBlock) * kPanel + vector * lanes;
      Value scale = loadScales(at), zeroPoint = loadZeroPoints(at);
      for (int64_t i : llvm::seq(height)) {
        Address own = first + i * rows.spans * 2;
        Number sum = convertToReal(k, getSum(i, vector)) *
                     Number{&k, k.loadRepeated(own, lanes)};
        Value centred = multiplyAdd(k, sum.value, zeroPoint,
                                    k.loadRepeated(own + 1, lanes));
        Value &real = reals[i * vectors + vector];
        real = multiplyAdd(k, real, centred, scale);
      }
    }
  }

  static Sums splitRows(ArrayRef<Value> all, int64_t vectors) {
    Sums tile;
    for (; !all.empty(); all = all.drop_front(vectors))
      tile.emplace_back(all.take_front(vectors));
    return tile;
  }

  Sums multiplyTile(Int row, int64_t height, Int panel, int64_t vectors) {
    // Hardware prefetchers stop at the end of a page.
    constexpr int64_t kAhead = 2048, kLine = 64;
    auto body = [&](Int span, Values reals) {
      Address weights = locateWeights(panel, span);
      for (int64_t at = 0; at < spanBytes && height < tileRows; at += kLine)
        k.prefetch(weights + (kAhead + at));
      Values sums = multiplySpan(bytes + (row * rows.spans + span) * rows.span,
                                 height, weights, vectors);
      addSpan(reals, row, panel, span, vectors, [&](int64_t i, int64_t vector) {
        return sums[i * vectors + vector];
      });
      return reals;
    };
    Values zeros(height * vectors, k.splat(k.getF32Type(), 0));
    return splitRows(k.loop(rows.spans, zeros, body), vectors);
  }

  void prepareAmx() {
    TileShapes shapes;
    for (int64_t tile : llvm::seq(TileShapes::kCount))
      shapes.set(tile, tile < kWeightTile ? kStripRows : rows.span / kStep,
                 tile < kInputTile || tile >= kWeightTile ? kTileRowBytes
                                                          : rows.span);
    amx = {TileUnit{k}.addTable(shapes),
           k.allocate(k.getI8Type(), kSpansAtOnce * rows.span * kPanel),
           k.allocate(k.getI32Type(), kSpansAtOnce * kStripRows * kPanel)};
    k.implementation += " amx";
  }

  /// A span's weights as bytes, which are in the order that AMX reads.
  Address unpackSpan(Address weights, int64_t slot) {
    if (bits == 8)
      return weights;
    Address unpacked = amx->weights + slot * rows.span * kPanel;
    for (int64_t at = 0; at < spanBytes; at += lanes * kStep) {
      Value stored = k.load(weights + at, lanes * kStep);
      Address low = unpacked + (at + at / kTileRowBytes * kTileRowBytes);
      k.store(low, takeHalf(stored, /*isHigh=*/false));
      k.store(low + kTileRowBytes, takeHalf(stored, /*isHigh=*/true));
    }
    return unpacked;
  }

  /// The rows from `begin` to `end` make whole strips.
  void multiplyStrips(Int begin, Int end, Int panel, int64_t vectors,
                      function_ref<void(Int, const Sums &)> finish) {
    TileUnit unit{k};
    auto addSpans = [&](Int row, Int first, int64_t count, Values reals) {
      auto weights = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
        return unpackSpan(locateWeights(panel, first + i), i);
      });
      for (int64_t i : llvm::seq(count)) {
        unit.call("tilezero", i);
        unit.move("tileloadd64", kInputTile + i % 2,
                  bytes + (row * rows.spans + first + i) * rows.span,
                  rows.spans * rows.span);
        unit.move("tileloadd64", kWeightTile + i % 2, weights[i],
                  kTileRowBytes);
        unit.call("tdpbsud", {i, kInputTile + i % 2, kWeightTile + i % 2});
      }
      for (int64_t i : llvm::seq(count)) {
        Address sums = amx->sums + i * kStripRows * kPanel;
        unit.move("tilestored64", i, sums, kTileRowBytes);
        addSpan(reals, row, panel, first + i, vectors,
                [&](int64_t line, int64_t vector) {
                  return k.load(sums + (line * kPanel + vector * lanes), lanes);
                });
      }
      return reals;
    };
    Value hasAny = arith::CmpIOp::create(k, arith::CmpIPredicate::ne,
                                         begin.value, end.value);
    k.when(hasAny, [&] {
      unit.configure(amx->shapes);
      k.loop(k.number(0), (end - begin) / kStripRows, [&](Int strip) {
        Int row = begin + strip * kStripRows;
        Values all = k.loopInParts(
            rows.spans, kSpansAtOnce,
            Values(kStripRows * vectors, k.splat(k.getF32Type(), 0)),
            [&](Int first, int64_t count, Values reals) {
              return addSpans(row, first, count, std::move(reals));
            });
        finish(row, splitRows(all, vectors));
      });
      unit.release();
    });
  }

  Kernel &k;
  kernel::BlockDenseOp op;
  const RoundedRows &rows;
  int64_t lanes = k.isa.lanes, bits = op.getBitsAttr().getInt();
  int64_t spanSteps = rows.span * bits / 8 / kStep;
  int64_t spanBytes = spanSteps * kPanel * kStep;
  int64_t blocks = op.getScales().getType().getDimSize(1);
  int64_t perBlock = op.getBlockSizeAttr().getInt() / rows.span;
  bool hasPairs = k.isa.dot == Dot::Pairs;
  /// Pairs of whole bytes could saturate, so their halves are multiplied apart.
  bool splitsBytes = hasPairs && bits == 8;
  int64_t tileRows = chooseTileRows();

  Address values = k.open(op.getValues()), scales = k.open(op.getScales());
  Address bytes = k.open(rows.bytes), factors = k.open(rows.factors);
  std::optional<Address> zeroPoints;
  struct AmxMemory {
    Address shapes, weights, sums;
  };
  std::optional<AmxMemory> amx;
};
} // namespace

void generateBlockDense(TaskSet &tasks, const Isa &isa,
                        kernel::BlockDenseOp op) {
  RoundedRows rows(op);
  roundRows(tasks, isa, op, rows);
  Kernel k(tasks, isa, op);
  k.implementation = std::to_string(op.getBits()) + "-bit blocks";
  k.work = Work::of(op);
  k.work.multiplyAdds = kernel::getCount(op.getInit()).estimate() * rows.depth;
  BlockProduct(k, op, rows).build();
}

} // namespace qopt::cpu
