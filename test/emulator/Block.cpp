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

namespace {
using Kind = Instruction::Kind;

/// Up to the next instruction that involves other threads.
void runAlone(const Entry &entry, Thread &thread) {
  for (;; ++thread.next) {
    const Instruction &instruction = entry.instructions.at(thread.next);
    if ((thread.registers[instruction.guard] & 1) != instruction.runsIf)
      continue;
    if (instruction.kind == Kind::Thread)
      instruction.onThread(thread);
    else if (instruction.kind == Kind::Branch)
      thread.next = instruction.target - 1;
    else
      return;
  }
}

/// Up to a barrier or the end, and returns which.
Kind runWarp(const Entry &entry, Thread *warp) {
  while (true) {
    Thread *active = warp;
    try {
      for (; active != warp + kWarpSize; ++active)
        runAlone(entry, *active);
      const Instruction &reached = entry.instructions[(active = warp)->next];
      for (Thread *t = warp; t != warp + kWarpSize; ++t)
        if (reached.kind == Kind::Return
                ? entry.instructions[t->next].kind != Kind::Return
                : t->next != warp->next)
          throw Fault("the threads of a warp have diverged");
      if (reached.kind == Kind::Warp)
        reached.onWarp(warp);
      for (Thread *t = warp; t != warp + kWarpSize; ++t)
        ++t->next;
      if (reached.kind != Kind::Warp)
        return reached.kind;
    } catch (const Fault &fault) {
      throw Fault(entry.name + ", at " + entry.instructions[active->next].text +
                  ": " + fault.what());
    }
  }
}

/// Each warp runs as far ahead of the next as the barriers allow, so a missing
/// one shows in the results.
void runBlock(const Entry &entry, std::vector<Thread> &threads, bool reversed) {
  size_t warps = threads.size() / kWarpSize, finished = 0;
  while (finished == 0)
    for (size_t i = 0; i < warps; ++i)
      if (runWarp(entry,
                  &threads[(reversed ? warps - 1 - i : i) * kWarpSize]) ==
          Kind::Return)
        ++finished;
  if (finished != warps)
    throw Fault(entry.name + ": some warps never reach a barrier");
}
} // namespace

void runGrid(const Entry &entry, const Grid &grid, GlobalMemory &memory,
             int64_t &bankConflicts) {
  if (grid.threads % kWarpSize != 0)
    throw Fault("only whole warps are known");
  std::vector<uint64_t> first(entry.numSlots, UINT64_MAX / UINT8_MAX * kPoison);
  for (auto [slot, value] : entry.immediates)
    first[slot] = value;
  std::copy(grid.arguments.begin(), grid.arguments.end(),
            &first[Entry::kFirstParameter]);
  std::vector<std::vector<uint64_t>> registers(grid.threads, first);

  Block block{memory, {}, bankConflicts};
  std::vector<Thread> threads(grid.threads);
  for (unsigned index = 0; index < grid.blocks; ++index) {
    block.shared.assign(grid.sharedBytes, kPoison);
    for (unsigned i = 0; i < grid.threads; ++i) {
      threads[i] = {&block, registers[i].data(), 0, {}, 0};
      threads[i].set(Entry::kThreadIndex, i);
      threads[i].set(Entry::kBlockIndex, index);
    }
    runBlock(entry, threads, /*reversed=*/index % 2 == 1);
  }
}

} // namespace qopt::emulator
