// kernel.conv on wgmma. A block keeps one range of filters, and loops over
// tiles of pixels. One thread has TMA fill a ring of stages, and runs ahead of
// the warpgroups that multiply, also while those store their results.

#include "passes/codegen/Views.h"
#include "passes/gpu/Epilogue.h"
#include "passes/gpu/Generators.h"
#include "passes/gpu/Mma.h"
#include "passes/gpu/StreamedInput.h"
#include "passes/gpu/Warpgroups.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace qopt::simt {
namespace {

/// A place in the ring of stages.
struct Slot {
  Int stage, parity;
};

class StreamedConvBuilder {
public:
  StreamedConvBuilder(KernelSet &set, kernel::ConvOp op,
                      const StreamedInput &input, const Stream &stream,
                      const StreamedTile &tile)
      : set(set), op(op), input(input), stream(stream), tile(tile),
        k(set, op, "conv_" + tile.getName(), rowTiles * team,
          numMultipliers + (tradesRegisters() ? kWarpgroupSize : kWarpSize)) {}

  void build(StringRef problem) {
    k.describeTile(problem, tile.getName());
    k.describeWork(product.countWork());
    k.describeTeam(team);
    if (tradesRegisters())
      k.takeAllRegisters();
    publishBarriers(k);
    // The shuffle tells ptxas that whole warps take each branch.
    Int warp = broadcast(k.getThread() / kWarpSize);
    auto roles = scf::IfOp::create(k, warp < numMultipliers / kWarpSize,
                                   /*withElseRegion=*/true);
    k.setInsertionPointToStart(roles.thenBlock());
    setRegisters(tile.getRegisters(), NVVM::SetMaxRegisterAction::increase);
    multiply(warp);
    k.setInsertionPointToStart(roles.elseBlock());
    setRegisters(tile.getLoaderRegisters(),
                 NVVM::SetMaxRegisterAction::decrease);
    k.when(warp < numMultipliers / kWarpSize + 1, [&] {
      k.when(
          NVVM::ElectSyncOp::create(k, k.getI1Type(), /*membermask=*/Value()),
          [&] { load(); });
    });
    k.setInsertionPointAfter(roles);
    k.launch();
    if (goesBackwards)
      set.writtenBackwards.insert(getRootBuffer(op.getInit()));
  }

private:
  Int broadcast(Int own) {
    return {&k, k.create<gpu::ShuffleOp>(own.value, 0, int32_t{kWarpSize},
                                         gpu::ShuffleMode::IDX)
                    .getShuffleResult()};
  }

  bool tradesRegisters() const { return tile.warpgroups > 1; }
  void setRegisters(int64_t count, NVVM::SetMaxRegisterAction action) {
    if (tradesRegisters())
      NVVM::SetMaxRegisterOp::create(k, count, action);
  }

  /// Of a large input, the cache still has the end that was written last.
  bool choosesBackwards() const {
    constexpr int64_t kLarge = 12 << 20;
    return std::max(kernel::getBytes(op->getOperand(0)).estimate(),
                    kernel::getBytes(op->getOperands().back()).estimate()) >
               kLarge &&
           !set.writtenBackwards.contains(getRootBuffer(op->getOperand(0)));
  }

  /// As `[block of the team][step]`, each as shared memory holds it.
  std::vector<int8_t> packWeights() const {
    std::vector<int8_t> packed(team * stream.steps * weightsBytes);
    int64_t filters = product.columns.get();
    for (int64_t member : llvm::seq(team)) {
      for (int64_t row : llvm::seq(tile.columns)) {
        int64_t filter =
            member % columnTiles * tile.columns + findColumn(row, runLength);
        if (filter >= filters)
          continue;
        filter += member / columnTiles * filters;
        for (int64_t at = 0; at < input.taps * input.tapBytes;
             at += kVectorBytes) {
          int64_t inTap = at % input.tapBytes;
          int64_t step =
              at / input.tapBytes * input.stepsPerTap + inTap / stream.bytes;
          std::copy_n(&weights[filter * input.taps * input.tapBytes + at],
                      kVectorBytes,
                      &packed[(member * stream.steps + step) * weightsBytes +
                              swizzle(row * stream.bytes + inTap % stream.bytes,
                                      stream.bytes)]);
        }
      }
    }
    return packed;
  }

  Slot getNext(Slot slot) {
    Value stays = slot.stage < tile.stages - 1;
    return {k.choose(stays, slot.stage + 1, k.number(0)),
            k.choose(stays, slot.parity, slot.parity ^ 1)};
  }

  Value getPixels(Int stage) {
    return advance(k, ring, stage * tile.getStageBytes(stream));
  }
  Value getWeights(Int stage, Int step) {
    return tile.keepsWeights ? advance(k, kept, step * weightsBytes)
                             : advance(k, getPixels(stage),
                                       k.number(tile.rows * stream.bytes));
  }

  /// `body` takes the first row of each of the block's tiles.
  void forEachTile(function_ref<Slot(Int, Slot)> body) {
    Int first = k.getBlockIndex() / team, teams = k.getNumBlocks() / team;
    Int count =
        (k.number(rowTiles - 1) - first).apply<arith::DivUIOp>(teams) + 1;
    k.loop(count, Values(2, k.number(0).value), [&](Int round, Values ring) {
      Int index = first + round.apply<arith::MulIOp>(teams);
      if (goesBackwards)
        index = k.number(rowTiles - 1) - index;
      Slot next = body(index * tile.rows, {{&k, ring[0]}, {&k, ring[1]}});
      return Values{next.stage.value, next.parity.value};
    });
  }

  /// The blocks of a team each take a part of the rows that they all add to.
  void prefetchAddends(Int firstRow) {
    int64_t share = llvm::divideCeilSigned(tile.rows, team);
    Int first = member * share,
        end = (k.number(product.rows) - firstRow).atMost(tile.rows);
    for (Value addend : listAddends(op)) {
      int64_t rowBytes =
          kernel::getSizes(addend).back().get() * getElementBytes(addend);
      if (rowBytes % kVectorBytes != 0)
        continue;
      k.when(arith::CmpIOp::create(k, arith::CmpIPredicate::ult, first.value,
                                   end.value),
             [&] {
               Value pointer = k.getPointer(k.getInput(addend));
               Value row = arith::ExtUIOp::create(k, k.getI64Type(),
                                                  (firstRow + first).value);
               pointer = LLVM::GEPOp::create(
                   k, pointer.getType(),
                   LLVM::LLVMArrayType::get(k.getI8Type(), rowBytes), pointer,
                   ValueRange{row});
               prefetchBytes(k, pointer,
                             (end - first).atMost(share) * rowBytes);
             });
    }
  }

  void load() {
    Value map = k.addTensorMap(op.getInput(), input.getMap(tile.rows));
    NVVM::PrefetchTensorMapOp::create(k, map, /*predicate=*/Value());
    Value own = advance(k, k.getPointer(addWeights(k, op, packWeights())),
                        member * (stream.steps * weightsBytes));
    if (tile.keepsWeights) {
      full.announce(k.number(tile.stages), tile.getKeptBytes(stream));
      copyBytes(k, kept, own, tile.getKeptBytes(stream),
                full.get(k.number(tile.stages)));
    }
    k.awaitEarlierKernels();
    forEachTile([&](Int firstRow, Slot start) {
      SmallVector<Int> position = input.locate(firstRow);
      position.insert(position.begin(), k.number(0));
      Values end =
          k.loop(0, stream.steps, 0, {start.stage.value, start.parity.value},
                 [&](Int step, Values ring) {
                   Slot slot{{&k, ring[0]}, {&k, ring[1]}};
                   // A new barrier counts as having ended a phase of the other
                   // parity.
                   empty.await(slot.stage, slot.parity ^ 1);
                   full.announce(slot.stage, tile.getStageBytes(stream));
                   position.front() = input.findChannel(group, step);
                   copyBox(k, getPixels(slot.stage), map, position,
                           input.findShifts(step), full.get(slot.stage));
                   if (!tile.keepsWeights)
                     copyBytes(k, getWeights(slot.stage, step),
                               advance(k, own, step * weightsBytes),
                               weightsBytes, full.get(slot.stage));
                   Slot next = getNext(slot);
                   return Values{next.stage.value, next.parity.value};
                 });
      prefetchAddends(firstRow);
      return Slot{{&k, end[0]}, {&k, end[1]}};
    });
  }

  /// A thread's results that start at one column, in rows that lie eight apart.
  struct Strip {
    Int column;
    SmallVector<Run> runs;
  };

  SmallVector<Strip> listStrips(Int firstRow) {
    // What follows from it is cheaper to compute again than to keep.
    Int lane = Int{&k, pin(k, {k.getThread().value})[0]} % kWarpSize;
    SmallVector<Strip> strips;
    for (int64_t first = 0; first < tile.columns; first += kQuad * runLength) {
      Int column = firstColumn + lane % kQuad * runLength + first;
      Value isInside =
          Bounded(column, product.columns, columnTiles * tile.columns).isInside;
      strips.push_back(
          {group * product.columns + k.choose(isInside, column, firstColumn),
           {}});
      for (int64_t half : llvm::seq(2 * ownRows / kWarpgroupRows)) {
        Bounded row(firstRow + lane / kQuad +
                        (half / 2 * kWarpgroupRows + half % 2 * 8),
                    product.rows, rowTiles * tile.rows);
        strips.back().runs.push_back(
            {row.clamped, k.both(row.isInside, isInside), {}});
      }
    }
    return strips;
  }

  /// Where wgmma keeps element `i` of a run.
  int64_t findSum(size_t strip, size_t half, int64_t i) const {
    int64_t column = static_cast<int64_t>(strip) * runLength + i;
    auto row = static_cast<int64_t>(half);
    return row / 2 * (tile.columns / 2) + column / 2 * kSumRegisters +
           row % 2 * 2 + column % 2;
  }

  Values startSums(ArrayRef<Strip> strips, Value corrections) {
    Values sums(ownRows * tile.columns / kWarpgroupSize,
                product.isFloat() ? k.real(0) : k.number(0).value);
    if (!corrections)
      return pin(k, sums);
    for (auto [half, run] : llvm::enumerate(strips.front().runs)) {
      // Otherwise LLVM may load them once, and keep them in registers.
      Int first{&k, pin(k, {(input.classify(run.row) *
                             (product.batches * product.columns))
                                .value})[0]};
      for (auto [index, strip] : llvm::enumerate(strips))
        for (auto [i, term] : llvm::enumerate(
                 k.load(corrections, first + strip.column, runLength)))
          sums[findSum(index, half, static_cast<int64_t>(i))] = term;
    }
    return pin(k, sums);
  }

  /// A stage is free once the product after the one that read it has started.
  Values accumulate(Int warpgroup, Values sums, Slot &slot) {
    auto release = [&](Int stage, Value condition) {
      k.when(k.both(condition, k.getThread() % kWarpSize < 1),
             [&] { empty.arrive(stage); });
    };
    sums.append({slot.stage.value, slot.parity.value, slot.stage.value});
    sums = k.loop(0, stream.steps, 0, sums, [&](Int step, Values state) {
      Int last{&k, state.pop_back_val()}, parity{&k, state.pop_back_val()},
          stage{&k, state.pop_back_val()};
      full.await(stage, parity);
      startProduct(
          k, advance(k, getPixels(stage), warpgroup * (ownRows * stream.bytes)),
          getWeights(stage, step), tile.columns, stream.bytes, state);
      if (stream.steps > 1) {
        awaitEarlierProducts(k);
        release(last, step + -1 < stream.steps);
      }
      Slot next = getNext({stage, parity});
      state.append({next.stage.value, next.parity.value, stage.value});
      return state;
    });
    Int last{&k, sums.pop_back_val()};
    slot.parity = {&k, sums.pop_back_val()};
    slot.stage = {&k, sums.pop_back_val()};
    sums = finishProducts(k, sums);
    release(last, nullptr);
    return sums;
  }

  void multiply(Int warp) {
    constexpr int64_t kWarps = kWarpgroupSize / kWarpSize, kBarrierBytes = 256;
    Epilogue epilogue(k, op);
    epilogue.stageConstants(group * product.columns + firstColumn, tile.columns,
                            numMultipliers, kSpareSharedBytes - kBarrierBytes);
    NVVM::BarrierOp::create(k, k.number(1).value,
                            k.number(numMultipliers).value);
    Value corrections;
    if (int32_t zeroPoint = op.getInputZeroPoint())
      corrections =
          k.addTable<int32_t>(input.listCorrections(weights, zeroPoint));
    k.awaitEarlierKernels();
    if (tile.keepsWeights)
      full.await(k.number(tile.stages), k.number(0));
    forEachTile([&](Int firstRow, Slot slot) {
      firstRow = firstRow + warp / kWarps * ownRows + warp % kWarps * kMmaRows;
      SmallVector<Strip> early = listStrips(firstRow);
      if (tile.fetchesEarly(stream))
        for (Strip &strip : early)
          epilogue.fetch(strip.column, runLength, strip.runs);
      Values sums =
          accumulate(warp / kWarps, startSums(early, corrections), slot);
      // ptxas cannot see through a shuffle, so it keeps no addresses until
      // here.
      SmallVector<Strip> strips = listStrips(broadcast(firstRow));
      for (auto [index, strip] : llvm::enumerate(strips)) {
        for (auto [half, run] : llvm::enumerate(strip.runs)) {
          run.addends = early[index].runs[half].addends;
          for (int64_t i : llvm::seq(runLength))
            run.sums.push_back(sums[findSum(index, half, i)]);
        }
        epilogue.write(strip.column, strip.runs);
      }
      return slot;
    });
  }

  Value allocateBytes(int64_t count) {
    return k.getPointer(k.allocateShared(k.getI8Type(), count));
  }

  KernelSet &set;
  kernel::ConvOp op;
  const StreamedInput &input;
  Stream stream;
  StreamedTile tile;
  Product product = getProduct(op);
  std::vector<int8_t> weights = readWeights(op);
  Size rowTiles = divideUp(product.rows, tile.rows);
  int64_t columnTiles = divideUp(product.columns, tile.columns).get();
  /// The blocks that work on the same rows.
  int64_t team = product.batches.get() * columnTiles;
  int64_t numMultipliers = tile.warpgroups * kWarpgroupSize;
  /// Of one warpgroup.
  int64_t ownRows = tile.rows / tile.warpgroups;
  /// Of one step.
  int64_t weightsBytes = tile.columns * stream.bytes;
  int64_t runLength = std::min(chooseRun(product.columns, product.resultBytes),
                               chooseRun(tile.columns / kQuad, 1));
  bool goesBackwards = choosesBackwards();

  Kernel k;
  Value ring = allocateBytes(tile.stages * tile.getStageBytes(stream));
  Value kept = allocateBytes(tile.getKeptBytes(stream));
  /// One for each stage. The last of `full` is for the weights that are kept.
  Barriers full{k, tile.stages + 1, 1},
      empty{k, tile.stages, numMultipliers / kWarpSize};
  Int member = k.getBlockIndex() % team,
      group = product.batches == 1 ? k.number(0) : member / columnTiles;
  Int firstColumn = member % columnTiles * tile.columns;
};

} // namespace

bool generateStreamedConv(KernelSet &set, kernel::ConvOp op) {
  std::optional<StreamedInput> input = StreamedInput::plan(op);
  if (!input || !set.architecture.hasWarpgroups)
    return false;
  Stream stream{input->countSteps(), input->stepBytes, 0};
  for (Value addend : listAddends(op))
    stream.addendBytes += getElementBytes(addend);
  std::string problem = describeProblem(op);
  StreamedTile tile = set.chooseTile(
      problem, rankStreamedTiles(getProduct(op), stream, set.architecture));
  StreamedConvBuilder(set, op, *input, stream, tile).build(problem);
  return true;
}

} // namespace qopt::simt
