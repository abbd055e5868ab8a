// Attention with an online softmax (Milakov and Gimelshein, 2018). A job takes
// a few queries through one block of keys after another. When a block raises a
// row's greatest score, the row's sums so far are scaled down to match. So only
// one block's scores exist at a time, and they stay in the cache.

#include "passes/cpu/kernels/AttentionOperands.h"
#include "passes/cpu/kernels/Epilogue.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Instructions.h"

#include <cfloat>

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {
namespace {

/// `factor * exp(x)` for x up to 0, within 1e-7 before rounding. With no other
/// arguments to care for, it takes half the ops of `math.exp`.
Value buildDecay(Kernel &k, Value x, double factor) {
  // A minimax fit of 2^f from -0.5 to 0.5.
  constexpr double kPolynomial[] = {0.0013264727, 0.009671513, 0.055507336,
                                    0.24022242,   0.693147,    1};
  // Adding this leaves the biased exponent of 2^round(t) in the low bits.
  constexpr double kBias = 127, kRounder = 0x1.8p23 + kBias;
  constexpr double kMantissaBits = 23;
  Type f32 = k.getF32Type(), i32 = k.getI32Type();
  Value t = arith::MulFOp::create(k, x, k.splat(f32, llvm::numbers::log2e));
  // This bound gives exactly 0. NaN stays.
  Value least = k.splat(f32, -kBias), rounder = k.splat(f32, kRounder);
  t = k.choose(arith::CmpFOp::create(k, arith::CmpFPredicate::OLT, t, least),
               least, t);
  Value shifted = arith::AddFOp::create(k, t, rounder);
  Value fraction =
      arith::SubFOp::create(k, t, arith::SubFOp::create(k, shifted, rounder));
  Value sum = k.splat(f32, factor * kPolynomial[0]);
  for (double next : llvm::drop_begin(kPolynomial))
    sum = multiplyAdd(k, k.splat(f32, factor * next), sum, fraction);
  Value power = arith::ShLIOp::create(k, k.reinterpret(shifted, i32),
                                      k.splat(i32, kMantissaBits));
  return arith::MulFOp::create(k, sum, k.reinterpret(power, f32));
}

/// The second if the first is NaN.
Value takeGreater(Kernel &k, Value a, Value b) {
  return k.choose(arith::CmpFOp::create(k, arith::CmpFPredicate::OGT, a, b), a,
                  b);
}

Value addLanes(Kernel &k, Value a, Value b) {
  if (getElementTypeOrSelf(a).isF32())
    return arith::AddFOp::create(k, a, b);
  return arith::AddIOp::create(k, a, b);
}

/// Gives the result in every lane.
Value reduceLanes(Kernel &k, Value vector,
                  Value (*combine)(Kernel &, Value, Value)) {
  for (int64_t half = k.isa.lanes / 2; half > 0; half /= 2)
    vector = combine(k, vector,
                     k.shuffle(vector, vector, k.isa.lanes,
                               [&](int64_t i) { return i ^ half; }));
  return vector;
}

Value toFloats(Kernel &k, Value vector) {
  if (getElementTypeOrSelf(vector).isF32())
    return vector;
  return arith::SIToFPOp::create(
      k, VectorType::get(k.isa.lanes, k.getF32Type()), vector);
}

/// Memory on the stack for each query of a job.
struct RowBuffer {
  Address operator[](Int row) const { return first + row * stride; }

  Address first;
  int64_t stride;
};

/// A number of keys or columns, which is `open` if only a run knows it.
struct Length {
  int64_t fixed;
  std::optional<Int> open = std::nullopt;
};

class AttentionBuilder {
public:
  AttentionBuilder(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op,
                   bool isDirect)
      : op(op), isDirect(isDirect), query(isa, op, op.getQueryMutable()),
        key(isa, op, op.getKeyMutable()), value(isa, op, op.getValueMutable()),
        result(op, op.getInitMutable()), k(tasks, isa, op) {
    if (!isDirect) {
      packedKeys = packKeys(tasks, isa, op, query, key);
      packedValues = packValues(tasks, isa, op, value);
    }
    for (OpOperand &mask : op.getMasksMutable())
      masks.emplace_back(op, mask);
  }

  void build() {
    k.implementation = isDirect ? "attention of one query" : "attention";
    k.work = Work::of(op);
    Epilogue epilogue(k, op);
    Size jobsPerMatrix = isDirect ? 1 : divideUp(result.getRows(), jobRows);
    runJobsOfForm(
        k, op, isDirect, result.count() * jobsPerMatrix, [&](Int job) {
          matrix = job / jobsPerMatrix;
          firstRow = job % jobsPerMatrix * jobRows;
          Int rows = (k.number(result.getRows()) - firstRow).atMost(jobRows);
          numTiles = (rows + (tileRows - 1)) / tileRows;
          forEachRow([&](Int row) { startRow(row); });
          forEachBlock([&](Int first, const Length &count) {
            isDirect ? scoreDirectly(first, count) : scoreBlock(first, count);
            forEachRow([&](Int row) {
              weighRow(row, count, maskRow(row, first, count));
            });
            isDirect ? addDirectly(first, count) : addValues(first, count);
          });
          k.loop(k.number(0), rows, [&](Int row) { finishRow(row, epilogue); });
        });
  }

private:
  /// The same on every processor, since the rounding of weights depends on it.
  static constexpr int64_t kBlockKeys = 512;
  static constexpr int64_t kTilesPerJob = 2;

  /// As many as the registers hold, but no more than split the queries evenly.
  int64_t chooseTileRows() const {
    int64_t most = isDirect ? 1 : k.isa.registers / tileVectors - 1;
    Size rows = result.getRows();
    return rows.isFixed() ? divideUp(rows, divideUp(rows, most)).get() : most;
  }

  void forEachBlock(function_ref<void(Int, const Length &)> body) {
    Size keys = key.getRows();
    if (keys.isFixed())
      return k.loopInParts(
          keys.get(), kBlockKeys,
          [&](Int first, int64_t count) { body(first, {count}); });
    k.loop(divideUp(keys, kBlockKeys), [&](Int block) {
      Int first = block * kBlockKeys;
      body(first, {0, (k.number(keys) - first).atMost(kBlockKeys)});
    });
  }

  /// Goes through `length` in parts of up to `most` vectors. If it is open,
  /// those are whole vectors.
  Values loopInVectors(const Length &length, int64_t most,
                       const Values &carried,
                       function_ref<Values(Int, int64_t, Values)> body) {
    if (!length.open)
      return k.loopInParts(length.fixed, most * lanes, carried, body);
    return k.loopInPowers((*length.open + (lanes - 1)) / lanes, most, carried,
                          [&](Int first, int64_t count, Values next) {
                            return body(first * lanes, count * lanes,
                                        std::move(next));
                          });
  }

  RowBuffer allocate(Type element, int64_t count) {
    int64_t size = lanes * 32 / element.getIntOrFloatBitWidth();
    int64_t stride = divideCeilSigned(count, size) * size;
    return {k.allocate(element, jobRows * stride), stride};
  }

  /// The last query stands in for those that fill the last tile.
  void forEachRow(function_ref<void(Int)> body) {
    k.loop(k.number(0), numTiles * tileRows, body);
  }
  Address locateRow(const Matrices &operand, Int row) {
    return k.open(operand.view) +
           operand.locate(operand.findMatrix(matrix, result)) +
           (firstRow + row).atMost(result.getRows() - 1) *
               operand.getRowStride();
  }
  Address locatePacked(Value buffer, const Factor &factor) {
    return k.open(buffer) +
           factor.findMatrix(matrix, result) * kernel::getSizes(buffer)[1];
  }

  void startRow(Int row) {
    int64_t size = lanes * query.stepDepth;
    Address from = locateRow(query, row);
    Type type = query.getSumType();
    Value sum = k.loopInParts(
        query.getColumns(), size, {k.splat(type, 0)},
        [&](Int first, int64_t count, const Values &sofar) -> Values {
          Value part = query.load(k, from + first, count, size);
          k.store(queries[row] + first, part);
          if (key.zeroPoint == 0)
            return sofar;
          return {
              multiplyAdd(k, sofar[0], part, k.splat(key.element, 1, size))};
        })[0];
    if (key.zeroPoint != 0)
      k.store(rowStarts[row],
              arith::MulIOp::create(
                  k, k.slice(reduceLanes(k, sum, addLanes), 0, 1),
                  k.splat(type, static_cast<double>(-key.zeroPoint), 1)));
    // A finite start gives hidden scores the weight 0 until a visible one
    // comes.
    k.store(maxima[row], k.splat(f32, -FLT_MAX, 1));
    Value zeros = k.splat(f32, 0);
    k.store(totals[row], zeros);
    k.store(roundedTotals[row], zeros);
    k.loop(sums.stride / lanes,
           [&](Int vector) { k.store(sums[row] + vector * lanes, zeros); });
  }

  using TileStart = function_ref<Value(Int row, Int column)>;
  using TileFinish = function_ref<void(Int row, Int column, Value sum)>;
  /// Multiplies the job's rows by `length` rows of a packed matrix of
  /// `allSteps`.
  void multiply(RowBuffer lhs, Address rhs, const Factor &factor,
                const Length &columns, const Length &length,
                const Size &allSteps, TileStart start, TileFinish finish) {
    int64_t depth = factor.stepDepth, size = lanes * depth;
    auto multiplyTile = [&](Int row, Int column, int64_t vectors) {
      Values tile;
      for (int64_t i : llvm::seq(tileRows * vectors))
        tile.push_back(start(row + i / vectors, column + i % vectors * lanes));
      Address panel = rhs + column * (allSteps * depth);
      auto takeStep = [&](Int step, Values next) {
        Values right = llvm::map_to_vector(llvm::seq(vectors), [&](int64_t i) {
          return k.load(panel + step * size + i * allSteps * size, size);
        });
        for (int64_t i : llvm::seq(tileRows)) {
          Value left = broadcastLane(
              k, k.load(lhs[row] + step * depth + i * lhs.stride, depth));
          for (auto [sum, vector] :
               llvm::zip(MutableArrayRef(next).drop_front(i * vectors), right))
            sum = multiplyAdd(k, sum, left, vector);
        }
        return next;
      };
      tile = length.open
                 ? k.loop(k.number(0), (*length.open + (depth - 1)) / depth, 1,
                          tile, takeStep)
                 : k.loop(factor.countSteps(length.fixed), tile, takeStep);
      for (int64_t i : llvm::seq(tileRows * vectors))
        finish(row + i / vectors, column + i % vectors * lanes, tile[i]);
    };
    loopInVectors(columns, tileVectors, {},
                  [&](Int column, int64_t count, const Values &) {
                    k.loop(k.number(0), numTiles, [&](Int tile) {
                      multiplyTile(tile * tileRows, column,
                                   divideCeilSigned(count, lanes));
                    });
                    return Values();
                  });
  }

  void scoreBlock(Int firstKey, const Length &count) {
    Size steps = key.countSteps(key.getColumns());
    Address starts = locatePacked(packedKeys.starts, key) + firstKey;
    multiply(
        queries,
        locatePacked(packedKeys.keys, key) + firstKey * (steps * key.stepDepth),
        key, count, {key.getColumns()}, steps,
        [&](Int row, Int column) {
          Value start = k.load(starts + column, lanes);
          return key.zeroPoint == 0
                     ? start
                     : addLanes(k, start,
                                k.loadRepeated(rowStarts[row], lanes));
        },
        [&](Int row, Int column, Value sum) {
          k.store(scores[row] + column,
                  arith::MulFOp::create(
                      k, toFloats(k, sum),
                      k.splat(f32, op.getScale().convertToFloat())));
        });
  }

  /// The last key stands in for those that fill the last vector.
  Address locateEntry(const Factor &factor, Int entry) {
    return k.open(factor.view) +
           factor.locate(factor.findMatrix(matrix, result)) +
           entry.atMost(factor.getRows() - 1) * factor.getRowStride();
  }

  void scoreDirectly(Int firstKey, const Length &count) {
    Int keys = count.open.value_or(k.number(count.fixed));
    k.loop(k.number(0), (keys + (lanes - 1)) / lanes, [&](Int vector) {
      auto rows = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return locateEntry(key, firstKey + vector * lanes + i);
      });
      Values parts =
          k.loopInParts(key.getColumns(), lanes, Values(lanes, k.splat(f32, 0)),
                        [&](Int first, int64_t size, Values next) {
                          Value asked = k.load(queries.first + first, lanes);
                          for (auto [sum, row] : llvm::zip(next, rows))
                            sum = multiplyAdd(k, sum, asked,
                                              k.load(row + first, size, lanes));
                          return next;
                        });
      // Each round adds neighbours, and puts two vectors into one.
      for (int64_t left = lanes / 2; left > 0; left /= 2) {
        for (int64_t i : llvm::seq(left)) {
          auto takeEverySecond = [&](int64_t first) {
            return k.shuffle(parts[2 * i], parts[2 * i + 1], lanes,
                             [&](int64_t lane) { return 2 * lane + first; });
          };
          Value even = takeEverySecond(0);
          parts[i] = addLanes(k, even, takeEverySecond(1));
        }
      }
      k.store(scores.first + vector * lanes,
              arith::MulFOp::create(
                  k, parts[0], k.splat(f32, op.getScale().convertToFloat())));
    });
  }

  void addDirectly(Int firstKey, const Length &count) {
    constexpr int64_t kVectors = 8;
    Int keys = count.open.value_or(k.number(count.fixed));
    Address entries = locateEntry(value, firstKey);
    k.loopInParts(
        value.getColumns(), kVectors * lanes, [&](Int column, int64_t size) {
          auto addEntry = [&](Int entry, Values next) {
            Value weight = k.loadRepeated(weights.first + entry, lanes);
            Address from = entries + entry * value.getRowStride() + column;
            for (int64_t at = 0; at < size; at += lanes)
              next[at / lanes] = multiplyAdd(
                  k, next[at / lanes], weight,
                  k.load(from + at, std::min(lanes, size - at), lanes));
            return next;
          };
          Values added = k.loop(
              k.number(0), keys, 1,
              Values(divideCeilSigned(size, lanes), k.splat(f32, 0)), addEntry);
          for (int64_t at = 0; at < size; at += lanes)
            accumulate(sums.first + column + at,
                       k.loadRepeated(decays.first, lanes), added[at / lanes]);
        });
  }

  /// The lanes that count are those in `isKey`, or if that is null the first.
  Value applyMask(const Matrices &mask, Address row, Int key, int64_t count,
                  Value isKey, Value score) {
    Value entries = mask.shape.back() == 1 ? k.loadRepeated(row, lanes)
                    : isKey                ? k.loadWhere(row + key, isKey)
                                           : k.load(row + key, count, lanes);
    if (getElementTypeOrSelf(entries).isF32())
      return arith::AddFOp::create(k, score, entries);
    return k.choose(arith::CmpIOp::create(k, arith::CmpIPredicate::ne, entries,
                                          k.splat(k.getI8Type(), 0)),
                    score, k.splat(f32, op.getFill().convertToFloat()));
  }

  /// Gives the row's greatest score so far, in every lane.
  Value maskRow(Int row, Int firstKey, const Length &count) {
    auto rows = llvm::map_to_vector(
        masks, [&](const Matrices &mask) { return locateRow(mask, row); });
    auto maskPart = [&](Int first, int64_t size, const Values &greatest) {
      Value own = k.splat(f32, -INFINITY);
      for (int64_t at = 0; at < size; at += lanes) {
        int64_t valid = std::min(lanes, size - at);
        Value score = k.load(scores[row] + first + at, lanes);
        Value isKey =
            count.open ? k.maskLanes(*count.open - (first + at)) : Value();
        for (auto [mask, from] : llvm::zip(masks, rows))
          score =
              applyMask(mask, from, firstKey + first + at, valid, isKey, score);
        if (isKey)
          score = k.choose(isKey, score, k.splat(f32, -INFINITY));
        if (valid < lanes)
          score =
              k.shuffle(score, k.splat(f32, -INFINITY), lanes,
                        [&](int64_t i) { return i < valid ? i : lanes + i; });
        if (valid < lanes || isKey || !masks.empty())
          k.store(scores[row] + first + at, score);
        // A NaN score makes the row NaN, whatever the greatest is then.
        own = at == 0 ? score : takeGreater(k, score, own);
      }
      return Values{takeGreater(k, own, greatest[0])};
    };
    return reduceLanes(k,
                       loopInVectors(count, kMaxRowVectors,
                                     {k.loadRepeated(maxima[row], lanes)},
                                     maskPart)[0],
                       takeGreater);
  }

  void storeWeights(Address to, const Values &parts) {
    if (value.element.isInteger(8))
      return k.store(to,
                     k.slice(saturateToBytes(k, parts, /*isUnsigned=*/true), 0,
                             static_cast<int64_t>(parts.size()) * lanes));
    bool isFloat = value.element.isF32();
    for (size_t i = 0; i < parts.size(); i += isFloat ? 1 : 2)
      k.store(to + static_cast<int64_t>(i) * lanes,
              isFloat ? parts[i]
                      : narrowToWords(
                            k, ArrayRef(parts).drop_front(i).take_front(2)));
  }

  void weighRow(Int row, const Length &count, Value greatest) {
    double levels = op.getLevels() ? op.getLevels()->convertToFloat() : 1;
    auto weighPart = [&](Int first, int64_t size, Values total) {
      Values parts;
      for (int64_t at = 0; at < size; at += lanes) {
        Value score = k.load(scores[row] + first + at, lanes);
        Value weight =
            buildDecay(k, arith::SubFOp::create(k, score, greatest), levels);
        total[0] = addLanes(k, total[0], weight);
        parts.push_back(op.getLevels() ? roundToIntegers(k, weight) : weight);
        if (value.zeroPoint != 0)
          total[1] = addLanes(k, total[1], parts.back());
      }
      storeWeights(weights[row] + first, parts);
      return total;
    };
    Values added =
        loopInVectors(count, kMaxRowVectors,
                      {k.splat(f32, 0), k.splat(k.getI32Type(), 0)}, weighPart);
    Value decay = buildDecay(
        k,
        arith::SubFOp::create(k, k.loadRepeated(maxima[row], lanes), greatest),
        1);
    k.store(maxima[row], k.slice(greatest, 0, 1));
    k.store(decays[row], k.slice(decay, 0, 1));
    accumulate(totals[row], decay, added[0]);
    if (value.zeroPoint != 0)
      accumulate(roundedTotals[row], decay, added[1]);
  }

  void accumulate(Address sum, Value decay, Value added) {
    k.store(sum, multiplyAdd(k, toFloats(k, added), k.load(sum, lanes), decay));
  }

  void addValues(Int firstKey, const Length &count) {
    multiply(
        weights, locatePacked(packedValues, value) + firstKey * lanes, value,
        {value.getColumns()}, count, value.countSteps(value.getRows()),
        [&](Int, Int) { return k.splat(value.getSumType(), 0); },
        [&](Int row, Int column, Value sum) {
          accumulate(sums[row] + column, k.loadRepeated(decays[row], lanes),
                     sum);
        });
  }

  void finishRow(Int row, Epilogue &epilogue) {
    Value total = reduceLanes(k, k.load(totals[row], lanes), addLanes);
    Value factor = arith::DivFOp::create(
        k, k.splat(f32, op.getValueScale().convertToFloat()), total);
    Value offset = arith::MulFOp::create(
        k, reduceLanes(k, k.load(roundedTotals[row], lanes), addLanes),
        k.splat(f32, static_cast<double>(value.zeroPoint)));
    Value zeros = k.splat(f32, 0);
    // With no keys, the sums are 0 and stay so.
    if (!key.getRows().isFixed())
      factor = k.choose(k.number(key.getRows()) < 1, zeros, factor);
    Value hasWeights =
        arith::CmpFOp::create(k, arith::CmpFPredicate::OGT, total, zeros);
    Address to = epilogue.getOutput() + result.locate(matrix) +
                 (firstRow + row) * result.getRowStride();
    k.loopInParts(result.getColumns(), kMaxRowVectors * lanes,
                  [&](Int column, int64_t count) {
                    Values means;
                    for (int64_t at = 0; at < count; at += lanes) {
                      Value sum = k.load(sums[row] + column + at, lanes);
                      Value mean = arith::MulFOp::create(
                          k, arith::SubFOp::create(k, sum, offset), factor);
                      means.push_back(op.getSafe()
                                          ? k.choose(hasWeights, mean, zeros)
                                          : mean);
                    }
                    epilogue.finish({means}, column, {to + column, 0, count});
                  });
  }

  kernel::AttentionOp op;
  bool isDirect;
  Factor query, key, value;
  Matrices result;
  SmallVector<Matrices> masks;
  PackedKeys packedKeys;
  Value packedValues;
  Kernel k;
  Type f32 = k.getF32Type();
  int64_t lanes = k.isa.lanes, tileVectors = k.isa.registers > 16 ? 4 : 2;
  int64_t tileRows = chooseTileRows(),
          jobRows = isDirect ? 1 : kTilesPerJob * tileRows;
  int64_t blockKeys = key.getRows().isFixed()
                          ? std::min(key.getRows().get(), kBlockKeys)
                          : kBlockKeys;

  RowBuffer queries = allocate(query.element, query.getColumns());
  /// What the keys' zero point adds to each product.
  RowBuffer rowStarts = allocate(query.getSumType(), 1);
  /// Of one block.
  RowBuffer scores = allocate(f32, blockKeys),
            weights = allocate(value.element, blockKeys);
  /// The greatest score so far, and the factor by which the last block scaled
  /// down what came before.
  RowBuffer maxima = allocate(f32, 1), decays = allocate(f32, 1);
  /// Of the weights, lane by lane.
  RowBuffer totals = allocate(f32, lanes), roundedTotals = allocate(f32, lanes);
  /// Of the weighted values.
  RowBuffer sums = allocate(f32, value.getColumns());

  /// The present job.
  Int matrix = {}, firstRow = {}, numTiles = {};
};

} // namespace

void generateAttention(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op) {
  if (hasDirectForm(op))
    AttentionBuilder(tasks, isa, op, /*isDirect=*/true).build();
  if (!hasDirectForm(op) || Matrices(op, op.getInitMutable()).getRows() != 1)
    AttentionBuilder(tasks, isa, op, /*isDirect=*/false).build();
}

} // namespace qopt::cpu
