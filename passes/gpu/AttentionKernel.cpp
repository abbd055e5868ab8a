// Attention with an online softmax. Each warp takes 16 queries through one
// block of keys after another, and its scores never leave its registers.

#include "passes/codegen/Matrices.h"
#include "passes/codegen/Views.h"
#include "passes/gpu/Epilogue.h"
#include "passes/gpu/Generators.h"
#include "passes/gpu/Mma.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;

namespace qopt::simt {
namespace {

constexpr int64_t kQueries = 64, kThreads = kQueries / kMmaRows * kWarpSize;
/// The 32-bit words of a row that one mma.sync takes, and one ldmatrix row.
constexpr int64_t kStepWords = kMmaBytes / 4, kChunkWords = kVectorBytes / 4;

/// The query, the key or the value. Bytes less their zero point are exact in
/// fp16, so they need no corrections. Everything else is rounded to tf32.
struct Factor : Matrices {
  Factor(kernel::AttentionOp op, OpOperand &operand)
      : Matrices(op, operand), offset(findLayout(view)->offset),
        zeroPoint(op.getZeroPoints()[operand.getOperandNumber()]),
        isUnsigned(op.getAreUnsigned()[operand.getOperandNumber()]),
        perWord(getElementBytes(view) == 1 ? 2 : 1),
        run(chooseRun(getColumns(), getElementBytes(view))) {
    for (const Size &stride : strides.view().drop_back())
      run = std::min(run, chooseRun(stride, 1));
    run = std::min(run, chooseRun(offset, 1));
  }

  Factors getFactors() const {
    return perWord == 2 ? Factors::Halves : Factors::Tf32;
  }

  Size offset;
  int32_t zeroPoint;
  bool isUnsigned;
  int64_t perWord;
  /// The elements that one load can take.
  int64_t run;
};

/// Rows of words in shared memory. The gap after each avoids bank conflicts.
struct Panel {
  Value buffer;
  int64_t words;

  int64_t getStride() const { return words + kChunkWords; }
};

/// What a thread keeps of its two rows, which lie eight apart.
struct Progress {
  Progress(ArrayRef<Value> all)
      : greatest(all.take_front(2)), totals(all.slice(2, 2)),
        sums(all.drop_front(4)) {}
  Values join() const {
    return llvm::to_vector_of<Value>(
        llvm::concat<const Value>(greatest, totals, sums));
  }

  Values greatest, totals, sums;
};

class AttentionKernelBuilder {
public:
  AttentionKernelBuilder(KernelSet &set, kernel::AttentionOp op)
      : op(op), query(op, op.getQueryMutable()), key(op, op.getKeyMutable()),
        value(op, op.getValueMutable()), result(op, op.getInitMutable()),
        k(set, op, "attention", result.count() * rowTiles, kThreads) {}

  void build() {
    k.describeWork(result.count() * result.getRows() * key.getRows() *
                   kTf32Cost *
                   (key.getColumns() * (2 / key.perWord) +
                    value.getColumns() * (2 / value.perWord)) /
                   2);
    stageRows(query, queries, firstRow, kQueries);
    // A finite start gives hidden scores the weight 0 until a visible one
    // comes.
    Values start(2, k.real(-FLT_MAX));
    start.append(2 + width / kMmaColumns * kSumRegisters, k.real(0));
    finish(Progress(k.loop(0, divideUp(key.getRows(), blockKeys), 0, start,
                           [&](Int block, const Values &state) {
                             Int firstKey = block * blockKeys;
                             gpu::BarrierOp::create(k);
                             stageRows(key, keys, firstKey, blockKeys);
                             stageValues(firstKey);
                             gpu::BarrierOp::create(k);
                             Progress progress(state);
                             Values scores = score(firstKey);
                             weigh(scores, progress);
                             addValues(scores, progress.sums);
                             return progress.join();
                           })));
    k.launch();
  }

private:
  Panel allocate(int64_t rows, int64_t words) {
    Panel panel{nullptr,
                static_cast<int64_t>(llvm::alignTo(words, kStepWords))};
    panel.buffer = k.allocateShared(k.getI32Type(), rows * panel.getStride());
    return panel;
  }

  Int locateRow(const Matrices &operand, Int row) {
    return operand.locate(operand.findMatrix(matrix, result)) +
           findLayout(operand.view)->offset + row * operand.getRowStride();
  }

  /// As floats. Beyond either end they are 0.
  Values loadReals(const Factor &factor, Int row, Int column, int64_t count) {
    Type type = getElementTypeOrSelf(factor.view);
    Value fill = type.isF32() ? k.real(0)
                              : k.createOrFold<arith::TruncIOp>(
                                    type, k.number(factor.zeroPoint).value);
    Values reals;
    for (int64_t at = 0; at < count; at += factor.run)
      reals.append(k.load(
          k.getInput(factor.view), locateRow(factor, row) + column + at,
          std::min(factor.run, count),
          k.both(row < factor.getRows(), column + at < factor.getColumns()),
          fill));
    if (type.isInteger())
      for (Value &real : reals)
        real = convertSmall(
            k, lower::buildWidened(k, real, factor.isUnsigned,
                                   k.number(factor.zeroPoint).value));
    return reals;
  }

  Value makeWord(ArrayRef<Value> reals) {
    if (reals.size() == 1)
      return roundToTf32(k, reals[0]);
    // LLVM 21 would merge a plain truncation with a store, and lose it.
    auto pair =
        LLVM::CallIntrinsicOp::create(k, VectorType::get(2, k.getF16Type()),
                                      k.getStringAttr("llvm.nvvm.ff2f16x2.rn"),
                                      ValueRange{reals[1], reals[0]});
    return LLVM::BitcastOp::create(k, k.getI32Type(), pair.getResults());
  }

  void share(int64_t count, function_ref<void(Int)> body) {
    constexpr int64_t kMaxUnrolled = 4;
    k.loop(0, divideUp(count, kThreads), kMaxUnrolled, {},
           [&](Int pass, const Values &) {
             Int item = pass * kThreads + k.getThread();
             k.when(count % kThreads == 0 ? nullptr : item < count,
                    [&] { body(item); });
             return Values();
           });
  }

  void stageRows(const Factor &factor, const Panel &panel, Int first,
                 int64_t rows) {
    int64_t chunks = panel.words / kChunkWords,
            size = kChunkWords * factor.perWord;
    share(rows * chunks, [&](Int item) {
      Values reals = loadReals(factor, first + item / chunks,
                               item % chunks * size, size),
             words;
      for (int64_t at = 0; at < size; at += factor.perWord)
        words.push_back(makeWord(ArrayRef(reals).slice(at, factor.perWord)));
      k.store(panel.buffer,
              item / chunks * panel.getStride() + item % chunks * kChunkWords,
              words);
    });
  }

  /// Transposed, and with the keys in the order in which the threads of a quad
  /// hold their weights.
  void stageValues(Int firstKey) {
    int64_t size = kVectorBytes / getElementBytes(value.view);
    share(values.words * (width / size), [&](Int item) {
      Int word = item % values.words, column = item / values.words * size;
      Int own = value.perWord == 2 ? word * 2
                                   : word / kStepWords * kStepWords +
                                         word % kQuad * 2 + word / kQuad % 2;
      SmallVector<Values> rows;
      for (int64_t i : llvm::seq(value.perWord))
        rows.push_back(loadReals(value, firstKey + own + i, column, size));
      for (int64_t i : llvm::seq(size))
        k.store(values.buffer, (column + i) * values.getStride() + word,
                makeWord(llvm::map_to_vector(
                    rows, [&](const Values &row) { return row[i]; })));
    });
  }

  /// Adds the product of a fragment with one step of all rows of `panel`.
  void multiply(Factors factors, const Values &lhs, const Panel &panel,
                int64_t word, MutableArrayRef<Value> sums) {
    Int offset = (lane / 16 * 8 + lane % 8) * panel.getStride() +
                 lane / 8 % 2 * kChunkWords;
    for (int64_t row = 0; !sums.empty(); row += 2 * kMmaColumns) {
      Values rhs = loadMatrices(k, panel.buffer,
                                offset.toIndex(row * panel.getStride() + word));
      for (int64_t half : {0, 1}) {
        multiplyFragments(k, factors, lhs,
                          ArrayRef(rhs).drop_front(half * kRhsRegisters), sums);
        sums = sums.drop_front(kSumRegisters);
      }
    }
  }

  /// The row of sum `i` of a thread, and its column.
  static int64_t findHalf(size_t i) { return static_cast<int64_t>(i / 2 % 2); }
  Int findKey(size_t i) const {
    return lane % kQuad * 2 +
           static_cast<int64_t>(i / kSumRegisters * kMmaColumns + i % 2);
  }
  Bounded getRow(int64_t half) const {
    return {firstRow + warpRow + lane / kQuad + half * 8, result.getRows(),
            rowTiles * kQueries};
  }

  Values score(Int firstKey) {
    Values scores(blockKeys / kMmaColumns * kSumRegisters, k.real(0));
    Int offset =
        (warpRow + lane % 16) * queries.getStride() + lane / 16 * kChunkWords;
    for (int64_t word = 0; word < queries.words; word += kStepWords)
      multiply(key.getFactors(),
               loadMatrices(k, queries.buffer, offset.toIndex(word)), keys,
               word, scores);
    for (auto [i, score] : llvm::enumerate(scores)) {
      score = arith::MulFOp::create(k, score,
                                    k.real(op.getScale().convertToFloat()));
      Bounded own(firstKey + findKey(i), key.getRows(),
                  divideUp(key.getRows(), blockKeys) * blockKeys);
      for (OpOperand &operand : op.getMasksMutable()) {
        Matrices mask(op, operand);
        Value entry = k.load(k.getInput(mask.view),
                             locateRow(mask, getRow(findHalf(i)).clamped) +
                                 own.clamped * mask.strides.back(),
                             1)[0];
        score = entry.getType().isF32()
                    ? arith::AddFOp::create(k, score, entry)
                    : k.choose(Int{&k, entry} < 1,
                               k.real(op.getFill().convertToFloat()), score);
      }
      score = k.choose(own.isInside, score, k.real(-INFINITY));
    }
    return scores;
  }

  template <typename Op>
  Value reduceQuad(Value own) {
    for (int32_t mask : {1, 2})
      own = Op::create(k, own,
                       k.create<gpu::ShuffleOp>(own, mask, int32_t{kWarpSize},
                                                gpu::ShuffleMode::XOR)
                           .getShuffleResult());
    return own;
  }

  Value buildDecay(Value x, Value greatest) {
    Value power =
        arith::MulFOp::create(k, arith::SubFOp::create(k, x, greatest),
                              k.real(llvm::numbers::log2ef));
    return LLVM::CallIntrinsicOp::create(
               k, k.getF32Type(), k.getStringAttr("llvm.nvvm.ex2.approx.ftz.f"),
               power)
        .getResults();
  }

  /// Turns the scores into weights, and scales down what came before to match.
  void weigh(Values &scores, Progress &progress) {
    Values greatest = progress.greatest, decays;
    // A NaN score makes the row NaN, whatever the greatest is then.
    for (auto [i, score] : llvm::enumerate(scores))
      greatest[findHalf(i)] =
          arith::MaxNumFOp::create(k, greatest[findHalf(i)], score);
    for (auto [now, before, total] :
         llvm::zip(greatest, progress.greatest, progress.totals)) {
      now = reduceQuad<arith::MaxNumFOp>(now);
      decays.push_back(buildDecay(std::exchange(before, now), now));
      total = arith::MulFOp::create(k, total, decays.back());
    }
    for (auto [i, sum] : llvm::enumerate(progress.sums))
      sum = arith::MulFOp::create(k, sum, decays[findHalf(i)]);
    for (auto [i, score] : llvm::enumerate(scores)) {
      score = k.createOrFold<arith::MulFOp>(
          buildDecay(score, greatest[findHalf(i)]), k.real(getLevels()));
      Value &total = progress.totals[findHalf(i)];
      total = arith::AddFOp::create(k, total, score);
      if (op.getLevels())
        score = arith::SubFOp::create(
            k, arith::AddFOp::create(k, score, k.real(kWholeNumbers)),
            k.real(kWholeNumbers));
    }
  }

  float getLevels() {
    return op.getLevels() ? op.getLevels()->convertToFloat() : 1;
  }

  void addValues(ArrayRef<Value> weights, Values &sums) {
    for (int64_t word = 0; word < values.words; word += kStepWords) {
      Values lhs;
      for (int64_t i : llvm::seq(kLhsRegisters))
        lhs.push_back(makeWord(value.perWord == 2
                                   ? weights.slice(2 * i, 2)
                                   : weights.slice(i % 2 * 2 + i / 2, 1)));
      multiply(value.getFactors(), lhs, values, word, sums);
      weights = weights.drop_front(kLhsRegisters * value.perWord);
    }
  }

  void finish(const Progress &progress) {
    Epilogue epilogue(k, op);
    int64_t columns = result.getColumns(), run = columns % 2 == 0 ? 2 : 1;
    for (int64_t half : {0, 1}) {
      Value total = reduceQuad<arith::AddFOp>(progress.totals[half]);
      Value factor = arith::DivFOp::create(
          k, k.real(op.getValueScale().convertToFloat()), total);
      // With no keys, the sums are 0 and stay so.
      Value isDefined = key.getRows().isFixed()
                            ? nullptr
                            : k.number(key.getRows() - 1) < key.getRows();
      if (op.getSafe())
        isDefined = arith::CmpFOp::create(k, arith::CmpFPredicate::OGT, total,
                                          k.real(0));
      Bounded row = getRow(half);
      Int place = locateRow(result, row.clamped) / columns;
      for (size_t i = 0; i < progress.sums.size(); i += run) {
        if (findHalf(i) != half)
          continue;
        Value isInside = Bounded(findKey(i), columns, width).isInside;
        Run means{place, k.both(row.isInside, isInside), {}};
        for (Value sum : ArrayRef(progress.sums).slice(i, run))
          means.sums.push_back(k.choose(
              isDefined, arith::MulFOp::create(k, sum, factor), k.real(0)));
        epilogue.write(k.choose(isInside, findKey(i), k.number(0)), means);
      }
    }
  }

  kernel::AttentionOp op;
  Factor query, key, value;
  Matrices result;
  Size rowTiles = divideUp(result.getRows(), kQueries);
  /// Of the values, in whole pairs of fragments.
  int64_t width =
      static_cast<int64_t>(llvm::alignTo(value.getColumns(), 2 * kMmaColumns));
  /// Fewer where the panels would be large, or the sums take many registers.
  int64_t blockKeys =
      std::max(key.getColumns(), width) > kMaxHeadWidth / 2 ? 32 : 64;

  Kernel k;
  Int matrix = k.getBlockIndex() / rowTiles,
      firstRow = k.getBlockIndex() % rowTiles * kQueries;
  Int lane = k.getThread() % kWarpSize,
      warpRow = k.getThread() / kWarpSize * kMmaRows;
  Panel queries = allocate(
      kQueries, llvm::divideCeilSigned(query.getColumns(), query.perWord));
  Panel keys = allocate(blockKeys, queries.words);
  Panel values = allocate(width, blockKeys / value.perWord);
};

} // namespace

void generateAttention(KernelSet &set, kernel::AttentionOp op) {
  AttentionKernelBuilder(set, op).build();
}

} // namespace qopt::simt
