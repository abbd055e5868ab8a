// The asynchronous instructions of sm_90a: mbarriers, TMA and wgmma.

#include "test/emulator/Machine.h"

#include <algorithm>
#include <utility>

namespace qopt::emulator {
namespace {

constexpr uint64_t kChunkBytes = 16, kBankRow = 128;

/// It works on the address itself, so a tile that is not aligned comes out
/// wrong.
uint64_t swizzle(uint64_t address, uint64_t rowBytes) {
  return address ^ address / kBankRow % (rowBytes / kChunkBytes) * kChunkBytes;
}

Mbarrier &findBarrier(Thread &t, const std::vector<Slot> &address) {
  auto found =
      t.block->mbarriers.find(static_cast<uint32_t>(t.getAddress(address)));
  if (found == t.block->mbarriers.end())
    throw Fault("an mbarrier was not initialized");
  return found->second;
}

void endPhaseIfDone(Mbarrier &barrier) {
  if (barrier.missingArrivals > 0 || barrier.missingBytes != 0)
    return;
  barrier.missingArrivals = barrier.arrivals;
  ++barrier.phase;
}

void arrive(Mbarrier &barrier, int64_t bytes) {
  if (barrier.missingArrivals-- == 0)
    throw Fault("an mbarrier has too many arrivals");
  barrier.missingBytes += bytes;
  endPhaseIfDone(barrier);
}

void await(const Statement &s, Thread &t) {
  Mbarrier &barrier = findBarrier(t, s.operands[1]);
  for (const Mbarrier::Copy &copy : std::exchange(barrier.copies, {})) {
    std::copy(copy.bytes.begin(), copy.bytes.end(),
              &t.block->shared[copy.target]);
    barrier.missingBytes -= static_cast<int64_t>(copy.bytes.size());
    endPhaseIfDone(barrier);
  }
  t.isBlocked = barrier.phase % 2 == t.get<uint32_t>(s[2]);
  t.set(s[0], true);
}

void startCopy(Thread &t, uint64_t target, std::vector<uint8_t> bytes,
               Mbarrier &barrier) {
  access(t.block->shared, target, kChunkBytes);
  access(t.block->shared, target + bytes.size() - kChunkBytes, kChunkBytes);
  for (const PendingRead &read : t.block->reads)
    if (read.begin < target + bytes.size() && target < read.end)
      throw Fault("a copy overwrites what a wgmma may still read");
  // It may also arrive at once, so nothing may rely on the old bytes.
  std::fill_n(&t.block->shared[target], bytes.size(), kPoison);
  barrier.copies.push_back({target, std::move(bytes)});
}

std::vector<uint8_t> readBytes(Thread &t, const Statement &s, size_t address) {
  auto count = t.get<uint32_t>(s[address + 1]);
  uint64_t from = t.getAddress(s.operands[address]);
  if (count == 0 || count % kChunkBytes != 0)
    throw Fault("a bulk copy needs a multiple of 16 bytes");
  t.accessGlobal(from + count - kChunkBytes, kChunkBytes);
  const uint8_t *first = t.accessGlobal(from, kChunkBytes);
  return {first, first + count};
}

/// Goes to the next row of a box, or to the next window.
void advance(const TensorLayout &map, int64_t *position) {
  size_t axis = 1;
  for (; axis + 1 < map.rank; ++axis) {
    position[axis] += map.steps[axis - 1];
    if (position[axis] < int64_t{map.sizes[axis]} + map.upper[axis - 1])
      return;
    position[axis] = map.lower[axis - 1];
  }
  ++position[axis];
}

void copyBox(const Statement &s, Thread &t) {
  const std::vector<Slot> &source = s.operands[1];
  const auto &map = *reinterpret_cast<const TensorLayout *>(
      t.getAddress(source)); // NOLINT(*-int-to-ptr)
  uint64_t target = static_cast<uint32_t>(t.getAddress(s.operands[0]));
  uint64_t rowBytes = uint64_t{map.boxElements} * map.elementBytes;
  if (source.size() != 2U + map.rank || s.has("im2col") != map.isWindows ||
      target % kBankRow != 0)
    throw Fault("a copy does not suit its tensor map");
  int64_t position[5] = {}, shifts[5] = {};
  for (size_t axis = 0; axis < map.rank; ++axis)
    position[axis] = t.get<int32_t>(source[2 + axis]);
  for (size_t axis = 1; axis + 1 < map.rank; ++axis) {
    shifts[axis] = t.get<uint16_t>(s.operands[3][axis - 1]);
    if (position[axis] < map.lower[axis - 1] ||
        position[axis] >= int64_t{map.sizes[axis]} + map.upper[axis - 1])
      throw Fault("a window starts outside its bounding box");
  }
  if (position[0] * map.elementBytes % kChunkBytes != 0)
    throw Fault("an access is not aligned");

  std::vector<uint8_t> bytes(rowBytes * map.boxRows);
  for (uint64_t row = 0; row < map.boxRows; ++row, advance(map, position)) {
    uint64_t from = map.address + position[0] * map.elementBytes;
    bool isInside = true;
    for (size_t axis = 1; axis < map.rank; ++axis) {
      auto at = static_cast<uint64_t>(position[axis] + shifts[axis]);
      isInside &= at < map.sizes[axis];
      from += at * map.strides[axis - 1];
    }
    for (uint64_t at = 0; isInside && at < rowBytes &&
                          position[0] + at / map.elementBytes < map.sizes[0];
         at += kChunkBytes) {
      std::array<uint32_t, 4> chunk;
      std::memcpy(&chunk, t.accessGlobal(from + at, kChunkBytes), kChunkBytes);
      if (map.elementBytes > 1)
        std::transform(chunk.begin(), chunk.end(), chunk.begin(), roundToTf32);
      std::memcpy(
          &bytes.at(swizzle(target + row * rowBytes + at, map.swizzleBytes) -
                    target),
          &chunk, kChunkBytes);
    }
  }
  startCopy(t, target, std::move(bytes), findBarrier(t, s.operands[2]));
}

size_t getWarpNumber(const Thread *warp) {
  return warp->get<uint32_t>(Entry::kThreadIndex) / kWarpSize;
}

std::vector<Step> readRows(Thread *warp, Slot slot, uint64_t first,
                           uint64_t count) {
  auto descriptor = warp->get<uint64_t>(slot);
  auto field = [&](int bit) {
    return (descriptor >> bit & 0x3FFF) * kChunkBytes;
  };
  if (descriptor >> 62 == 0)
    throw Fault("only swizzled matrices are known");
  uint64_t rowBytes = 256 >> (descriptor >> 62);
  auto locate = [&](uint64_t row) {
    return field(0) + row / 8 * field(32) + row % 8 * rowBytes;
  };
  std::vector<Step> rows(count);
  for (uint64_t row = 0; row < count; ++row)
    for (uint64_t half : {0, 1})
      std::memcpy(
          &rows[row][4 * half],
          access(warp->block->shared,
                 swizzle(locate(first + row) + half * kChunkBytes, rowBytes),
                 kChunkBytes),
          kChunkBytes);
  warp->block->reads.push_back({locate(first),
                                locate(first + count - 1) + sizeof(Step),
                                getWarpNumber(warp), warp->committedGroups});
  return rows;
}

/// Each warp of the four computes 16 rows. Its sums lie as those of mma.sync.
void multiplyTiles(const Statement &s, Thread *warp, Multiplier multiplier) {
  const std::vector<Slot> &sums = s.operands[0];
  std::vector<Step> a = readRows(warp, s[1], getWarpNumber(warp) % 4 * 16, 16);
  std::vector<Step> b = readRows(warp, s[2], 0, 2 * sums.size());
  bool adds = (warp->registers[s[3]] & 1) != 0;
  for (size_t lane = 0; lane < kWarpSize; ++lane)
    for (size_t i = 0; i < sums.size(); ++i)
      warp[lane].set(sums[i],
                     multiplier(a[lane / 4 + i / 2 % 2 * 8],
                                b[i / 4 * 8 + lane % 4 * 2 + i % 2],
                                adds ? warp[lane].get<uint32_t>(sums[i]) : 0));
}

void finishReads(Thread *warp, int64_t pendingGroups) {
  std::vector<PendingRead> &reads = warp->block->reads;
  reads.erase(std::remove_if(reads.begin(), reads.end(),
                             [&](const PendingRead &read) {
                               return read.warp == getWarpNumber(warp) &&
                                      read.group <
                                          warp->committedGroups - pendingGroups;
                             }),
              reads.end());
}

} // namespace

ThreadAction decodeBulkTransfer(const Statement &s) {
  const std::string &op = s.words[0];
  if (op == "fence" || s.has("tensormap"))
    return [](Thread &) {};
  if (op == "mbarrier" && s.has("init"))
    return [s](Thread &t) {
      auto address = static_cast<uint32_t>(t.getAddress(s.operands[0]));
      access(t.block->shared, address, sizeof(uint64_t));
      t.block->mbarriers.insert_or_assign(
          address, Mbarrier{t.get<int32_t>(s[1]), t.get<int32_t>(s[1])});
    };
  if (op == "mbarrier" && s.has("arrive"))
    return [s, announces = s.has("expect_tx")](Thread &t) {
      arrive(findBarrier(t, s.operands[1]),
             announces ? t.get<uint32_t>(s[2]) : 0);
    };
  if (op == "mbarrier" && s.has("try_wait") && s.has("parity"))
    return [s](Thread &t) { await(s, t); };
  if (op != "cp" || !s.has("bulk"))
    return nullptr;
  if (s.has("prefetch"))
    return [s](Thread &t) { readBytes(t, s, 0); };
  if (s.has("tensor"))
    return [s](Thread &t) { copyBox(s, t); };
  return [s](Thread &t) {
    startCopy(t, static_cast<uint32_t>(t.getAddress(s.operands[0])),
              readBytes(t, s, 1), findBarrier(t, s.operands[3]));
  };
}

WarpAction decodeWarpgroup(const Statement &s) {
  if (s.words[0] == "setmaxnreg" || (s.words[0] == "wgmma" && s.has("fence")))
    return [](Thread *) {};
  if (s.words[0] != "wgmma")
    return nullptr;
  if (s.has("commit_group"))
    return [](Thread *warp) { ++warp->committedGroups; };
  if (s.has("wait_group"))
    return [count = s[0]](Thread *warp) {
      finishReads(warp, warp->get<int64_t>(count));
    };
  return [s, multiplier =
                 findMultiplier(s.words.end()[-2], s.words.back(), s.words[4])](
             Thread *warp) { multiplyTiles(s, warp, multiplier); };
}

} // namespace qopt::emulator
