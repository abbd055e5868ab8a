// Gives each row to a team of threads, which keeps it in registers.

#include "passes/gpu/Generators.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;

namespace qopt::simt {
namespace {
using Kind = RowGroup::Kind;
using Member = RowGroup::Member;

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
      : group(group), team(group.getTeam()),
        rowsPerBlock(team > kWarpSize ? 1 : kPlainBlock / team),
        blocks(llvm::divideCeilSigned(group.rows, rowsPerBlock)),
        k(set, group.members.back().nest.op, "rows", blocks,
          rowsPerBlock * team),
        place(k.getThread() % team),
        row(k.getBlockIndex() * rowsPerBlock + k.getThread() / team, group.rows,
            blocks * rowsPerBlock) {}

  void build() {
    llvm::MapVector<Value, const Member *> lastWriters;
    for (const Member &member : group.members)
      lastWriters[getResult(member)] = &member;
    for (const Member &member : group.members) {
      Values results =
          member.kind == Kind::Reduction ? Values{reduce(member)} : map(member);
      held[getResult(member)] = results;
      if (member.kind == Kind::PerElement &&
          lastWriters[getResult(member)] == &member &&
          escapes(getResult(member)))
        storeElements(member, results);
    }

    // The whole team reads a row's old value, so it changes only now.
    if (llvm::any_of(loadedPerRow,
                     [&](Value root) { return lastWriters.contains(root); }))
      gpu::BarrierOp::create(k);
    for (auto [root, member] : lastWriters)
      if (member->kind != Kind::PerElement && escapes(root))
        storeRow(*member);
    k.launch();
  }

private:
  static Value getResult(const Member &member) {
    return member.nest.accesses.back().root;
  }
  static unsigned getResultOperand(const Member &member) {
    return member.nest.accesses.size() - 1;
  }

  /// Whether anything outside the group may read `buffer`.
  bool escapes(Value buffer) const {
    return isa<BlockArgument>(buffer) ||
           llvm::any_of(buffer.getUsers(), [&](Operation *user) {
             if (isa<ViewLikeOpInterface>(user))
               return escapes(user->getResult(0));
             return llvm::none_of(group.members, [&](const Member &member) {
               return member.nest.op == user;
             });
           });
  }

  /// Which of the row's runs this thread has at `step`.
  Bounded getRun(Int step) const {
    return {step * team + place, group.columns / group.run,
            group.getSteps() * team};
  }

  /// One element for a buffer of rows; otherwise this thread's runs in order.
  const Values &hold(const Member &member, unsigned operand) {
    const Access &access = member.nest.accesses[operand];
    Values &values = held[access.root];
    if (!values.empty())
      return values;
    if (access.along.isLinear(0)) {
      loadedPerRow.push_back(access.root);
      return values = member.nest.load(k, operand, k.number(0), row.clamped, 1);
    }
    for (int64_t step : llvm::seq(group.getSteps()))
      values.append(member.nest.load(k, operand,
                                     getRun(k.number(step)).clamped * group.run,
                                     row.clamped, group.run));
    return values;
  }

  /// Whether an operand is kept for the next op that reads it.
  bool isHeld(const Member &member, unsigned operand) const {
    const Access &access = member.nest.accesses[operand];
    return member.nest.reads(operand) && group.isPlain(member, access) &&
           (access.along.isLinear(0) || !group.isStreamed());
  }

  /// Evaluates `member` on one run. `index` is the step, unless it is streamed.
  /// A reduction passes `sofar` from each element to the next.
  Values evaluateRun(const Member &member, Int step, int64_t index,
                     Value sofar = nullptr) {
    int64_t count = member.kind == Kind::PerRow ? 1 : group.run;
    Int first = getRun(step).clamped * count;
    SmallVector<Values> runs;
    for (unsigned operand : llvm::seq(getResultOperand(member) + 1)) {
      if (!member.nest.reads(operand) ||
          (sofar && operand == getResultOperand(member))) {
        runs.emplace_back(count, nullptr);
      } else if (!isHeld(member, operand)) {
        runs.push_back(member.nest.load(k, operand, first, row.clamped, count));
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
      results.append(member.nest.evaluate(k, elements, first + i, row.clamped));
    }
    return results;
  }

  Values map(const Member &member) {
    Values results;
    for (int64_t step :
         llvm::seq(member.kind == Kind::PerRow ? 1 : group.getSteps()))
      results.append(evaluateRun(member, k.number(step), step));
    return results;
  }

  Value reduce(const Member &member) {
    // Ahead of any loop, so that later ops can use them too.
    for (unsigned operand : llvm::seq(getResultOperand(member) + 1))
      if (isHeld(member, operand))
        hold(member, operand);

    Operation *combiner = findCombiner(member.nest.op);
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
        k.loop(0, group.getSteps(), group.isStreamed() ? 1 : group.getSteps(),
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
    for (int64_t step : llvm::seq(group.getSteps())) {
      Bounded run = getRun(k.number(step));
      k.when(k.both(row.isInside, run.isInside), [&] {
        member.nest.store(k, getResultOperand(member), run.clamped * group.run,
                          row.clamped,
                          results.slice(step * group.run, group.run));
      });
    }
  }

  void storeRow(const Member &member) {
    k.when(k.both(row.isInside, place < 1), [&] {
      member.nest.store(k, getResultOperand(member), k.number(0), row.clamped,
                        held[getResult(member)]);
    });
  }

  const RowGroup &group;
  int64_t team, rowsPerBlock, blocks;
  Kernel k;
  /// This thread's number in its team.
  Int place;
  Bounded row;
  /// The contents of plain buffers, by their root.
  DenseMap<Value, Values> held;
  Values loadedPerRow;
};

} // namespace

void generateRowKernel(KernelSet &set, const RowGroup &group) {
  RowKernelBuilder(set, group).build();
}

} // namespace qopt::simt
