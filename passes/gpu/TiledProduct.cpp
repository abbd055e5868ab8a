#include "passes/gpu/TiledProduct.h"

#include "passes/gpu/Mma.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;

namespace qopt::simt {
namespace {

constexpr int64_t kChunksPerRow = kStageBytes / kVectorBytes;

/// One operand's part of each stage, as one thread sees it.
struct SharedOperand {
  int64_t start;
  SmallVector<RowReader> rows;
  /// What this thread gives ldmatrix, for the first half of a step.
  Int fragmentOffset;
};

class ProductBuilder {
public:
  ProductBuilder(Kernel &k, const Product &product, const Tile &tile)
      : k(k), product(product), tile(tile),
        rowTiles(divideUp(product.rows, tile.rows)),
        columnTiles(divideUp(product.columns, tile.columns)),
        rowFragments(tile.warpRows / kMmaRows),
        columnFragments(tile.warpColumns / kMmaColumns),
        runLength(std::min(chooseRun(product.columns, product.resultBytes),
                           2 * columnFragments)),
        rowSize(product.getStageDepth()), chunkSize(rowSize / kChunksPerRow),
        stageSize((tile.rows + tile.columns) * rowSize),
        shared(k.allocateShared(product.isFloat() ? Type(k.getF32Type())
                                                  : k.getI8Type(),
                                tile.stages * stageSize)),
        thread(k.getThread()), lane(thread % kWarpSize),
        // Neighbouring blocks share their rows, which then stay in the cache.
        firstColumn(k.getBlockIndex() % columnTiles * tile.columns),
        firstRow(k.getBlockIndex() / columnTiles % rowTiles * tile.rows),
        batch(product.batches == 1
                  ? k.number(0)
                  : k.getBlockIndex() / (columnTiles * rowTiles)),
        warpColumn(thread / kWarpSize % (tile.columns / tile.warpColumns) *
                   tile.warpColumns),
        warpRow(thread / kWarpSize / (tile.columns / tile.warpColumns) *
                tile.warpRows),
        lhs{0, {}, getSharedOffset(warpRow + lane % 16, lane / 16)},
        rhs{tile.rows * rowSize,
            {},
            getSharedOffset(warpColumn + lane / 16 * 8 + lane % 8,
                            lane / 8 % 2)} {}

  void prepareReaders(OperandReader readLhs, OperandReader readRhs) {
    for (int64_t row = 0; row < tile.rows; row += getRowsPerPass())
      lhs.rows.push_back(readLhs(
          batch, boundRow(firstRow + thread / kChunksPerRow + row).clamped));
    for (int64_t row = 0; row < tile.columns; row += getRowsPerPass()) {
      Int column =
          firstColumn + findColumn(thread / kChunksPerRow + row, runLength);
      rhs.rows.push_back(readRhs(batch, boundColumn(column).clamped));
    }
  }

  /// While a step multiplies its first half, it loads the second; while it
  /// multiplies that, it loads the next step's first.
  Values accumulate() {
    int64_t ahead = tile.stages - 1;
    Size steps = product.getSteps();
    for (int64_t step : llvm::seq(ahead)) {
      copyStage(k.number(step), k.number(step * stageSize));
      commit();
    }
    awaitStage();

    Values state(countSums(),
                 product.isFloat() ? k.real(0) : k.number(0).value);
    llvm::append_range(state, loadFragments(k.number(0), /*half=*/0));
    state.append({k.number(0).value, k.number(ahead * stageSize).value});
    auto runSteps = [&](const Size &begin, const Size &end, bool copies) {
      state = k.loop(begin, end, 0, state, [&](Int step, Values values) {
        Int freeStage{&k, values.pop_back_val()};
        Int stage{&k, values.pop_back_val()};
        Values firstHalf(llvm::drop_begin(values, countSums()));
        values.truncate(countSums());

        Values secondHalf = loadFragments(stage, /*half=*/1);
        if (copies)
          copyStage(step + ahead, freeStage);
        commit();
        multiply(firstHalf, values);
        awaitStage();
        Int next =
            k.choose(stage < ahead * stageSize, stage + stageSize, k.number(0));
        firstHalf = loadFragments(next, /*half=*/0);
        multiply(secondHalf, values);

        llvm::append_range(values, firstHalf);
        values.append({next.value, stage.value});
        return values;
      });
    };
    // Beyond an open depth, the copies write zeros that nothing reads.
    Size copying = steps.isFixed() ? steps - ahead : steps;
    runSteps(0, copying, /*copies=*/true);
    runSteps(copying, steps, /*copies=*/false);
    if (!steps.isFixed())
      NVVM::CpAsyncWaitGroupOp::create(k, 0);
    state.truncate(countSums());
    return state;
  }

  void finish(ArrayRef<Value> sums, RunWriter write) {
    for (int64_t first = 0; first < 2 * columnFragments; first += runLength) {
      Bounded column = boundColumn(firstColumn + warpColumn +
                                   lane % kQuad * runLength + first * kQuad);
      SmallVector<Run> runs;
      for (int64_t half : llvm::seq(2 * rowFragments)) {
        Bounded row = boundRow(firstRow + warpRow + lane / kQuad + half * 8);
        runs.push_back(
            {row.clamped, k.both(row.isInside, column.isInside), {}});
        for (int64_t index : llvm::seq(first, first + runLength))
          runs.back().sums.push_back(getResult(sums, half, index));
      }
      write(batch, column.clamped, runs);
    }
  }

private:
  int64_t getRowsPerPass() const { return tile.getThreads() / kChunksPerRow; }
  Bounded boundRow(Int row) const {
    return {row, product.rows, rowTiles * tile.rows};
  }
  /// A run lies inside or outside as a whole, and so does any single column.
  Bounded boundColumn(Int column) const {
    Bounded bounded(column, product.columns, columnTiles * tile.columns);
    bounded.clamped = k.choose(bounded.isInside, column, k.number(0));
    return bounded;
  }

  /// ldmatrix reads one chunk of each of eight rows at once. Two rows span all
  /// the banks, so each pair of rows has its chunks in another order.
  Int getSharedOffset(Int row, Int chunk) const {
    return row * rowSize + (chunk ^ (row / 2 % kChunksPerRow)) * chunkSize;
  }

  void copyStage(Int step, Int stage) {
    Int chunk = thread % kChunksPerRow;
    Int target = stage + getSharedOffset(thread / kChunksPerRow, chunk);
    for (const SharedOperand *operand : {&lhs, &rhs}) {
      int64_t start = operand->start;
      for (const RowReader &read : operand->rows) {
        Chunk source = read(step, chunk * chunkSize);
        Int offset = k.choose(source.exists, source.offset, k.number(0));
        Value size = source.exists ? k.choose(source.exists,
                                              k.number(chunkSize), k.number(0))
                                         .toIndex()
                                   : nullptr;
        Value to = target.toIndex(start), from = offset.toIndex();
        copies.push_back(nvgpu::DeviceAsyncCopyOp::create(
            k, getTokenType(), shared, to, source.buffer, from,
            k.getIndexAttr(chunkSize), size,
            source.isReused ? nullptr : k.getUnitAttr()));
        start += getRowsPerPass() * rowSize;
      }
    }
  }

  Type getTokenType() const {
    return nvgpu::DeviceAsyncTokenType::get(k.getContext());
  }

  void commit() {
    lastGroup = nvgpu::DeviceAsyncCreateGroupOp::create(
        k, getTokenType(), std::exchange(copies, {}));
  }

  /// Also frees the stage that has just been read.
  void awaitStage() {
    nvgpu::DeviceAsyncWaitOp::create(
        k, lastGroup,
        k.getI32IntegerAttr(static_cast<int32_t>(tile.stages - 2)));
    gpu::BarrierOp::create(k);
  }

  /// Those of the left operand, then those of the right.
  Values loadFragments(Int stage, int64_t half) {
    Values registers;
    for (auto [operand, rows] :
         {std::pair(&lhs, tile.warpRows), std::pair(&rhs, tile.warpColumns)}) {
      Int offset = stage + (operand->fragmentOffset ^ (half * rowSize / 2));
      for (int64_t row = 0; row < rows; row += 16) {
        for (Value word : loadMatrices(
                 k, shared, offset.toIndex(operand->start + row * rowSize))) {
          if (product.isFloat() && (operand == &lhs || !product.isRhsRounded))
            word = roundToTf32(
                k, arith::BitcastOp::create(k, k.getF32Type(), word));
          registers.push_back(word);
        }
      }
    }
    return registers;
  }

  // The sums form a grid of fragments. To subtract a zero point takes the other
  // operand's totals, which are its products with an extra fragment of ones.
  int64_t countGridRows() const {
    return rowFragments + (product.lhsZeroPoint != 0 ? 1 : 0);
  }
  int64_t countGridColumns() const {
    return columnFragments + (product.rhsZeroPoint != 0 ? 1 : 0);
  }
  int64_t findSums(int64_t row, int64_t column) const {
    return (row * countGridColumns() + column) * kSumRegisters;
  }
  int64_t countSums() const { return findSums(countGridRows(), 0); }

  void multiply(ArrayRef<Value> fragments, MutableArrayRef<Value> sums) {
    Values ones(kLhsRegisters, k.number(0x01010101).value);
    ArrayRef<Value> right = fragments.drop_front(rowFragments * kLhsRegisters);
    for (int64_t row : llvm::seq(countGridRows())) {
      for (int64_t column : llvm::seq(countGridColumns())) {
        if (row == rowFragments && column == columnFragments)
          continue;
        ArrayRef<Value> a = row < rowFragments
                                ? fragments.drop_front(row * kLhsRegisters)
                                : ones;
        ArrayRef<Value> b = column < columnFragments
                                ? right.drop_front(column * kRhsRegisters)
                                : ones;
        multiplyFragments(k, product.isFloat() ? Factors::Tf32 : Factors::Bytes,
                          a, b, sums.drop_front(findSums(row, column)));
      }
    }
  }

  /// Of a thread's rows, which lie eight apart, and of its columns.
  Value getResult(ArrayRef<Value> sums, int64_t row, int64_t column) const {
    auto get = [&](int64_t gridRow, int64_t gridColumn) {
      return Int{
          &k, sums[findSums(gridRow, gridColumn) + row % 2 * 2 + column % 2]};
    };
    Int sum = get(row / 2, column / 2);
    if (product.lhsZeroPoint != 0)
      sum = sum + get(rowFragments, column / 2) * -product.lhsZeroPoint;
    if (product.rhsZeroPoint != 0)
      sum = sum + get(row / 2, columnFragments) * -product.rhsZeroPoint +
            product.depth * product.lhsZeroPoint * product.rhsZeroPoint;
    return sum.value;
  }

  Kernel &k;
  Product product;
  Tile tile;
  Size rowTiles, columnTiles;
  int64_t rowFragments, columnFragments, runLength;
  /// In elements, as all offsets are.
  int64_t rowSize, chunkSize, stageSize;
  Value shared;
  Int thread, lane, firstColumn, firstRow, batch, warpColumn, warpRow;
  SharedOperand lhs, rhs;
  Values copies;
  Value lastGroup;
};

} // namespace

Value isWithinDepth(const Product &product, Int step, Int within) {
  return product.depth.isFixed() && product.depth % product.getStageDepth() == 0
             ? nullptr
             : step * product.getStageDepth() + within < product.depth;
}

void buildTiledProduct(Kernel &k, const Product &product, const Tile &tile,
                       OperandReader lhs, OperandReader rhs, RunWriter write) {
  ProductBuilder builder(k, product, tile);
  builder.prepareReaders(lhs, rhs);
  builder.finish(builder.accumulate(), write);
}

} // namespace qopt::simt
