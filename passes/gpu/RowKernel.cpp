// Gives each row to a team of threads, which keeps it in registers.

#include "passes/gpu/Generators.h"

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

/// The blocks that share each row: several, if the rows are too few to fill a
/// GPU and long enough to repay another launch.
int64_t countParts(const RowGroup &group) {
  constexpr int64_t kEnoughBlocks = 256, kMinPart = 16384;
  return std::max<int64_t>(
      std::min(kEnoughBlocks / std::max<int64_t>(group.rows.estimate(), 1),
               group.columns.estimate() / kMinPart),
      1);
}

bool isReduction(const Member &member) {
  return member.kind == Kind::Reduction;
}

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
         (countParts(group) == 1 ||
          llvm::count_if(group.members, isReduction) == 1) &&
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
  /// `partials`, if given, has the totals of each row's parts. One kernel
  /// `writesPartials`, and the next reads those in the place of the rows.
  RowKernelBuilder(KernelSet &set, const RowGroup &group, Value partials,
                   bool writesPartials)
      : group(group), partials(partials),
        parts(writesPartials ? countParts(group) : 1), split(group.columns),
        team(partials && !writesPartials ? kWarpSize : split.team),
        rowsPerBlock(team > kWarpSize ? 1 : kPlainBlock / team),
        blocks(divideUp(group.rows, rowsPerBlock)),
        k(set, group.members.back().nest.op, writesPartials ? "parts" : "rows",
          blocks * parts, rowsPerBlock * team),
        place(k.getThread() % team),
        row(k.getBlockIndex() / parts * rowsPerBlock + k.getThread() / team,
            group.rows, blocks * rowsPerBlock) {}

  void buildParts() {
    const auto reduction = llvm::find_if(group.members, isReduction);
    for (const Member &member :
         llvm::make_range(group.members.begin(), reduction)) {
      Values results = map(member);
      held[member.getResult()] = results;
    }
    Value total = reduceAcrossTeam(*reduction);
    k.when(place < 1,
           [&] { k.store(k.getOutput(partials), k.getBlockIndex(), total); });
    k.launch();
  }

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
    return {step * team + place, group.columns / split.run,
            divideUp(split.steps, parts) * parts * team};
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
    RunEvaluator body(k, member.nest, first, row.clamped, count);
    for (int64_t i : llvm::seq(count)) {
      Values elements = llvm::map_to_vector(
          runs, [&](const Values &values) { return values[i]; });
      if (sofar)
        elements.back() = i == 0 ? sofar : results.back();
      results.append(body.evaluate(elements, i));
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

  Value combine(const Member &member, Value a, Value b) {
    Operation *copy = k.clone(*member.nest.findCombiner());
    copy->setOperands({a, b});
    return copy->getResult(0);
  }

  Value reduceOwnShare(const Member &member) {
    Value neutral = arith::ConstantOp::create(
        k, *arith::getNeutralElement(member.nest.findCombiner()));
    if (partials && parts == 1) {
      Value total = neutral;
      for (int64_t first = 0, count = countParts(group); first < count;
           first += team)
        total = combine(member, total,
                        k.load(k.getInput(partials),
                               row.clamped * count + place + first, 1,
                               place + first < count, neutral)[0]);
      return total;
    }

    // Ahead of any loop, so that later ops can use them too.
    for (unsigned operand : llvm::seq(getResultOperand(member)))
      if (isHeld(member, operand))
        hold(member, operand);
    int64_t index = 0;
    auto addRun = [&](Int own, Values sofar) -> Values {
      Int step = own * parts + k.getBlockIndex() % parts;
      Value next = evaluateRun(member, step, index++, sofar[0]).back();
      return {k.choose(getRun(step).isInside, next, sofar[0])};
    };
    return k.loop(0, divideUp(split.steps, parts),
                  split.isStreamed() ? 1 : split.steps.get(), {neutral},
                  addRun)[0];
  }

  Value reduceAcrossTeam(const Member &member) {
    auto join = [&](Value a, Value b) { return combine(member, a, b); };
    Value total = reduceOwnShare(member);
    for (int64_t mask = std::min(team, kWarpSize) / 2; mask > 0; mask /= 2)
      total = join(total, exchange(k, total, mask));

    if (int64_t warps = team / kWarpSize; warps > 1) {
      Value totals = k.allocateShared(total.getType(), warps);
      k.when(place % kWarpSize < 1,
             [&] { k.store(totals, place / kWarpSize, total); });
      gpu::BarrierOp::create(k);
      Values all = k.load(totals, k.number(0), warps);
      total = std::accumulate(all.begin() + 1, all.end(), all[0], join);
    }
    return total;
  }

  Value reduce(const Member &member) {
    Value start = hold(member, getResultOperand(member)).front();
    return combine(member, reduceAcrossTeam(member), start);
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
  Value partials;
  /// The blocks of this kernel that share a row.
  int64_t parts;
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
  Value partials;
  if (int64_t parts = countParts(group); parts > 1) {
    Operation *last = group.members.back().nest.op;
    ImplicitLocOpBuilder host(last->getLoc(), last);
    partials = kernel::buildBuffer(
        host, {group.rows, parts},
        getElementTypeOrSelf(
            llvm::find_if(group.members, isReduction)->getResult()));
    RowKernelBuilder(set, group, partials, /*writesPartials=*/true)
        .buildParts();
  }
  RowKernelBuilder(set, group, partials, /*writesPartials=*/false).build();
}

} // namespace qopt::simt
