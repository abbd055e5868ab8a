// Gives each row to a team of threads, which keeps it in registers.

#include "passes/gpu/Generators.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;

namespace qopt::simt {
namespace {
using Kind = RowGroup::Kind;
using Member = RowGroup::Member;

/// How the threads of a team share a row: each takes `steps` runs of elements.
struct RowSplit {
  /// The runs that one thread keeps in registers.
  static constexpr int64_t kMaxSteps = 8;
  static constexpr int64_t kMaxTeam = 512;

  explicit RowSplit(const Size &columns)
      : run(chooseRun(columns, sizeof(float))) {
    int64_t runs = (columns / run).estimate();
    team = std::min(kWarpSize, static_cast<int64_t>(llvm::PowerOf2Ceil(runs)));
    while (runs > team * kMaxSteps && team < kMaxTeam)
      team *= 2;
    steps = divideUp(columns / run, team);
  }
  /// Whether a row may be too long to stay in registers.
  bool isStreamed() const {
    return !steps.isFixed() || steps.get() > kMaxSteps;
  }

  int64_t run, team;
  Size steps;
};

/// Whether `access` of `member` reads all of a buffer in order, with one
/// element for each row or for each element.
bool isPlain(const RowGroup &group, const Member &member,
             const Access &access) {
  if (!access.root || access.offset != 0)
    return false;
  Size size = kernel::getCount(access.root);
  if (group.rows == size)
    return access.across.isLinear(1) && access.along.isLinear(0);
  return group.rows * group.columns == size && member.kind != Kind::PerRow &&
         access.across.isLinear(group.columns) && access.along.isLinear(1);
}

bool fitsRegisters(const RowGroup &group, const Member &added) {
  // Bounds a kernel's size, and the time to compile it.
  constexpr size_t kMaxMembers = 24;
  return group.members.size() <= kMaxMembers &&
         isPlain(group, added, added.nest.accesses.back()) &&
         (added.kind != Kind::PerElement ||
          !RowSplit(group.columns).isStreamed());
}

/// `value` of the thread whose number differs in the bits of `mask`.
Value exchange(Kernel &k, Value value, int64_t mask) {
  Type type = value.getType();
  if (type.isInteger(32) || type.isF32())
    return k
        .create<gpu::ShuffleOp>(value, static_cast<int32_t>(mask),
                                int32_t{kWarpSize}, gpu::ShuffleMode::XOR)
        .getShuffleResult();
  Type bitsType = k.getIntegerType(type.getIntOrFloatBitWidth());
  Value bits = k.createOrFold<arith::BitcastOp>(bitsType, value);
  auto exchangeLowWord = [&](Value wide) {
    Value word = arith::TruncIOp::create(k, k.getI32Type(), wide);
    return arith::ExtUIOp::create(k, bitsType, exchange(k, word, mask));
  };
  if (bitsType.isInteger(64)) {
    Value width = arith::ConstantOp::create(k, k.getI64IntegerAttr(32));
    Value high = exchangeLowWord(arith::ShRUIOp::create(k, bits, width));
    high = arith::ShLIOp::create(k, high, width);
    bits = arith::OrIOp::create(k, high, exchangeLowWord(bits));
  } else {
    Value word = arith::ExtUIOp::create(k, k.getI32Type(), bits);
    bits = arith::TruncIOp::create(k, bitsType, exchange(k, word, mask));
  }
  return k.createOrFold<arith::BitcastOp>(type, bits);
}

class RowKernelBuilder {
public:
  RowKernelBuilder(KernelSet &set, const RowGroup &group)
      : group(group), split(group.columns), team(split.team),
        rowsPerBlock(team > kWarpSize ? 1 : kPlainBlock / team),
        blocks(divideUp(group.rows, rowsPerBlock)),
        k(set, group.members.back().nest.op, "rows", blocks,
          rowsPerBlock * team),
        place(k.getThread() % team),
        row(k.getBlockIndex() * rowsPerBlock + k.getThread() / team, group.rows,
            blocks * rowsPerBlock) {}

  void build() {
    llvm::MapVector<Value, const Member *> lastWriters;
    for (const Member &member : group.members)
      lastWriters[member.getResult()] = &member;
    for (const Member &member : group.members) {
      Values results =
          member.kind == Kind::Reduction ? Values{reduce(member)} : map(member);
      held[member.getResult()] = results;
      if (member.kind == Kind::PerElement &&
          lastWriters[member.getResult()] == &member &&
          group.escapes(member.getResult()))
        storeElements(member, results);
    }

    // The whole team reads a row's old value, so it changes only now.
    if (llvm::any_of(loadedPerRow,
                     [&](Value root) { return lastWriters.contains(root); }))
      gpu::BarrierOp::create(k);
    for (auto [root, member] : lastWriters)
      if (member->kind != Kind::PerElement && group.escapes(root))
        storeRow(*member);
    k.launch();
  }

private:
  static unsigned getResultOperand(const Member &member) {
    return member.nest.accesses.size() - 1;
  }

  /// Which of the row's runs this thread has at `step`.
  Bounded getRun(Int step) const {
    return {step * team + place, group.columns / split.run, split.steps * team};
  }

  /// One element for a buffer of rows; otherwise this thread's runs in order.
  const Values &hold(const Member &member, unsigned operand) {
    const Access &access = member.nest.accesses[operand];
    Values &values = held[access.root];
    if (!values.empty())
      return values;
    if (access.along.isLinear(0)) {
      loadedPerRow.push_back(access.root);
      return values =
                 loadRun(k, member.nest, operand, k.number(0), row.clamped, 1);
    }
    for (int64_t step : llvm::seq(split.steps.get()))
      values.append(loadRun(k, member.nest, operand,
                            getRun(k.number(step)).clamped * split.run,
                            row.clamped, split.run));
    return values;
  }

  /// Whether an operand is kept for the next op that reads it.
  bool isHeld(const Member &member, unsigned operand) const {
    const Access &access = member.nest.accesses[operand];
    return member.nest.reads(operand) && isPlain(group, member, access) &&
           (access.along.isLinear(0) || !split.isStreamed());
  }

  /// Evaluates `member` on one run. `index` is the step, unless it is streamed.
  /// A reduction passes `sofar` from each element to the next.
  Values evaluateRun(const Member &member, Int step, int64_t index,
                     Value sofar = nullptr) {
    int64_t count = member.kind == Kind::PerRow ? 1 : split.run;
    Int first = getRun(step).clamped * count;
    SmallVector<Values> runs;
    for (unsigned operand : llvm::seq(getResultOperand(member) + 1)) {
      if (!member.nest.reads(operand) ||
          (sofar && operand == getResultOperand(member))) {
        runs.emplace_back(count, nullptr);
      } else if (!isHeld(member, operand)) {
        runs.push_back(
            loadRun(k, member.nest, operand, first, row.clamped, count));
      } else if (member.nest.accesses[operand].along.isLinear(0)) {
        runs.emplace_back(count, hold(member, operand).front());
      } else {
        runs.emplace_back(
            ArrayRef(hold(member, operand)).slice(index * count, count));
      }
    }
    Values results;
    for (int64_t i : llvm::seq(count)) {
      Values elements = llvm::map_to_vector(
          runs, [&](const Values &values) { return values[i]; });
      if (sofar)
        elements.back() = i == 0 ? sofar : results.back();
      results.append(
          evaluateBody(k, member.nest, elements, first + i, row.clamped));
    }
    return results;
  }

  Values map(const Member &member) {
    Values results;
    for (int64_t step :
         llvm::seq(member.kind == Kind::PerRow ? 1 : split.steps.get()))
      results.append(evaluateRun(member, k.number(step), step));
    return results;
  }

  Value reduce(const Member &member) {
    // Ahead of any loop, so that later ops can use them too.
    for (unsigned operand : llvm::seq(getResultOperand(member) + 1))
      if (isHeld(member, operand))
        hold(member, operand);

    Operation *combiner = member.nest.findCombiner();
    auto combine = [&](Value a, Value b) {
      Operation *copy = k.clone(*combiner);
      copy->setOperands({a, b});
      return copy->getResult(0);
    };
    int64_t index = 0;
    auto addRun = [&](Int step, Values sofar) -> Values {
      Value next = evaluateRun(member, step, index++, sofar[0]).back();
      return {k.choose(getRun(step).isInside, next, sofar[0])};
    };
    Value neutral =
        arith::ConstantOp::create(k, *arith::getNeutralElement(combiner));
    Value total =
        k.loop(0, split.steps, split.isStreamed() ? 1 : split.steps.get(),
               {neutral}, addRun)[0];
    for (int64_t mask = std::min(team, kWarpSize) / 2; mask > 0; mask /= 2)
      total = combine(total, exchange(k, total, mask));

    if (int64_t warps = team / kWarpSize; warps > 1) {
      Value partials = k.allocateShared(total.getType(), warps);
      k.when(place % kWarpSize < 1,
             [&] { k.store(partials, place / kWarpSize, total); });
      gpu::BarrierOp::create(k);
      Values all = k.load(partials, k.number(0), warps);
      total = std::accumulate(all.begin() + 1, all.end(), all[0], combine);
    }
    return combine(total, hold(member, getResultOperand(member)).front());
  }

  void storeElements(const Member &member, ArrayRef<Value> results) {
    for (int64_t step : llvm::seq(split.steps.get())) {
      Bounded run = getRun(k.number(step));
      k.when(k.both(row.isInside, run.isInside), [&] {
        storeRun(k, member.nest, getResultOperand(member),
                 run.clamped * split.run, row.clamped,
                 results.slice(step * split.run, split.run));
      });
    }
  }

  void storeRow(const Member &member) {
    k.when(k.both(row.isInside, place < 1), [&] {
      storeRun(k, member.nest, getResultOperand(member), k.number(0),
               row.clamped, held[member.getResult()]);
    });
  }

  const RowGroup &group;
  RowSplit split;
  int64_t team, rowsPerBlock;
  Size blocks;
  Kernel k;
  /// This thread's number in its team.
  Int place;
  Bounded row;
  /// The contents of plain buffers, by their root.
  DenseMap<Value, Values> held;
  Values loadedPerRow;
};

} // namespace

std::optional<RowGroup> startRowGroup(const LoopNest &seed) {
  // Neighbouring threads do better on neighbouring results, unless those are
  // too few to fill a GPU.
  constexpr int64_t kFewRows = 8192, kLongRow = 256;
  std::optional<RowGroup> group = RowGroup::start(seed, fitsRegisters);
  if (!group || group->rows == 1 ||
      (group->rows.estimate() <= kFewRows &&
       group->columns.estimate() >= kLongRow))
    return group;
  for (const Access &access : group->members.front().nest.accesses)
    if (access.along.getRunStride(1)->estimate() > 1)
      return std::nullopt;
  return group;
}

void generateRowKernel(KernelSet &set, const RowGroup &group) {
  RowKernelBuilder(set, group).build();
}

} // namespace qopt::simt
