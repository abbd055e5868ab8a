// Runs a grid, thread by thread.

#include "test/emulator/Machine.h"

#include <algorithm>
#include <utility>

namespace qopt::emulator {

uint8_t *access(std::vector<uint8_t> &memory, uint64_t offset, size_t count) {
  if (offset > memory.size() || count > memory.size() - offset)
    throw Fault("an access is out of bounds");
  if (offset % count != 0)
    throw Fault("an access is not aligned");
  return memory.data() + offset;
}

uint64_t GlobalMemory::allocate(size_t bytes) {
  allocations.emplace_back(bytes, kPoison);
  variables.push_back(false);
  return kTag | (allocations.size() - 1) << kOffsetBits;
}

size_t GlobalMemory::free(uint64_t address) {
  return std::exchange(find(address).first, {}).size();
}

std::pair<std::vector<uint8_t> &, uint64_t>
GlobalMemory::find(uint64_t address) {
  uint64_t index = (address ^ kTag) >> kOffsetBits;
  if (index >= allocations.size() || allocations[index].empty())
    throw Fault("an access is out of bounds");
  return {allocations[index], address % (uint64_t{1} << kOffsetBits)};
}

uint8_t *Thread::accessGlobal(uint64_t address, size_t count,
                              bool writes) const {
  auto [memory, offset] = block->global.find(address);
  if (writes)
    block->global.isVariable(address) = true;
  if (isEarly && block->global.isVariable(address))
    throw Fault("an access comes before the wait for the last kernel");
  return access(memory, offset, count);
}

namespace {
using Kind = Instruction::Kind;

/// Up to the next instruction that involves other threads.
void runAlone(const Entry &entry, Thread &thread) {
  int64_t done = 0;
  for (thread.isBlocked = false;; ++thread.next, ++done) {
    const Instruction &instruction = entry.instructions.at(thread.next);
    if ((thread.registers[instruction.guard] & 1) != instruction.runsIf)
      continue;
    if (instruction.kind == Kind::Branch) {
      thread.next = instruction.target - 1;
      continue;
    }
    if (instruction.kind == Kind::Thread)
      instruction.onThread(thread);
    if (instruction.kind != Kind::Thread || thread.isBlocked)
      break;
  }
  thread.block->counters.instructions += done;
}

void passInstruction(Thread *warp) {
  for (Thread *t = warp; t != warp + kWarpSize; ++t)
    ++t->next;
  ++warp->block->counters.instructions;
}

/// Up to a barrier or the end, and returns that. Null if a thread is blocked.
const Instruction *runWarp(const Entry &entry, Thread *warp) {
  while (true) {
    Thread *active = warp;
    try {
      for (; active != warp + kWarpSize; ++active)
        runAlone(entry, *active);
      if (std::any_of(warp, active, std::mem_fn(&Thread::isBlocked)))
        return nullptr;
      const Instruction &reached = entry.instructions[(active = warp)->next];
      for (Thread *t = warp; t != warp + kWarpSize; ++t)
        if (reached.kind == Kind::Return
                ? entry.instructions[t->next].kind != Kind::Return
                : t->next != warp->next)
          throw Fault("the threads of a warp have diverged");
      if (reached.kind != Kind::Warp)
        return &reached;
      reached.onWarp(warp);
      passInstruction(warp);
    } catch (const Fault &fault) {
      throw Fault(entry.name + ", at " + entry.instructions[active->next].text +
                  ": " + fault.what());
    }
  }
}

/// Each warp runs as far ahead of the next as the barriers allow, so a missing
/// one shows in the results.
void runBlock(const Entry &entry, std::vector<Thread> &threads, bool reversed) {
  size_t warps = threads.size() / kWarpSize;
  const int64_t &clock = threads.front().block->counters.instructions;
  for (int64_t before = -1; before != clock;) {
    before = clock;
    size_t finished = 0;
    std::map<uint32_t, std::vector<Thread *>> waiting;
    for (size_t i = 0; i < warps; ++i) {
      Thread *warp = &threads[(reversed ? warps - 1 - i : i) * kWarpSize];
      const Instruction *reached = runWarp(entry, warp);
      if (!reached || reached->kind == Kind::Return) {
        finished += reached ? 1 : 0;
        continue;
      }
      std::vector<Thread *> &arrived =
          waiting[warp->get<uint32_t>(reached->operands[0])];
      arrived.push_back(warp);
      if (arrived.size() * kWarpSize ==
          (reached->operands.size() > 1
               ? warp->get<uint32_t>(reached->operands[1])
               : threads.size()))
        for (Thread *released : std::exchange(arrived, {}))
          passInstruction(released);
    }
    if (finished == warps)
      return;
  }
  throw Fault(entry.name + ": some warps wait for ever at a barrier");
}
} // namespace

void runGrid(const Entry &entry, const Grid &grid, GlobalMemory &memory,
             Counters &counters) {
  if (grid.threads % kWarpSize != 0)
    throw Fault("only whole warps are known");
  std::vector<uint64_t> first(entry.numSlots, UINT64_MAX / UINT8_MAX * kPoison);
  for (auto [slot, value] : entry.immediates)
    first[slot] = value;
  std::copy(grid.arguments.begin(), grid.arguments.end(),
            &first[Entry::kFirstParameter]);
  first[Entry::kNumBlocks] = grid.blocks;
  std::vector<std::vector<uint64_t>> registers(grid.threads, first);

  std::vector<Thread> threads(grid.threads);
  for (unsigned index = 0; index < grid.blocks; ++index) {
    Block block{memory, counters};
    block.shared.assign(grid.sharedBytes, kPoison);
    for (unsigned i = 0; i < grid.threads; ++i) {
      threads[i] = {&block, registers[i].data(), grid.overlaps};
      threads[i].set(Entry::kThreadIndex, i);
      threads[i].set(Entry::kBlockIndex, index);
    }
    runBlock(entry, threads, /*reversed=*/index % 2 == 1);
    for (const auto &[address, barrier] : block.mbarriers)
      if (!barrier.copies.empty())
        throw Fault(entry.name + ": a block ends before its copies");
  }
}

} // namespace qopt::emulator
