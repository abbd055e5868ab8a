// The instructions that a warp runs together. The layouts of the fragments are
// those of NVIDIA's PTX ISA, under "Warp Level Matrix Multiply-Accumulate
// Instructions".

#include "test/emulator/Machine.h"

#include <algorithm>

namespace qopt::emulator {
namespace {

constexpr size_t kRowBytes = 16;

uint64_t getAddress(const Thread &t, const std::vector<Slot> &address) {
  return t.registers[address[0]] + t.registers[address[1]];
}

/// Shared memory serves eight accesses of 16 bytes at once, if between them
/// they use each of its 32 banks of 4 bytes once.
void countBankConflicts(Thread *warp, size_t lanes,
                        const std::vector<Slot> &address) {
  for (size_t first = 0; first < lanes; first += 8) {
    unsigned used = 0;
    for (size_t lane = first; lane < first + 8; ++lane)
      used |= 1U << getAddress(warp[lane], address) / kRowBytes % 8;
    warp->block->bankConflicts += used != 0xFF ? 1 : 0;
  }
}

/// Lanes `8m` to `8m + 7` give the rows of matrix `m`. Lane `l` receives word
/// `l % 4` of row `l / 4` of each.
void loadMatrices(const Statement &s, Thread *warp) {
  const std::vector<Slot> &results = s.operands[0];
  countBankConflicts(warp, 8 * results.size(), s.operands[1]);
  const uint8_t *rows[kWarpSize];
  for (size_t lane = 0; lane < 8 * results.size(); ++lane)
    rows[lane] = access(warp->block->shared,
                        getAddress(warp[lane], s.operands[1]), kRowBytes);
  for (size_t matrix = 0; matrix < results.size(); ++matrix) {
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      uint32_t word = 0;
      std::memcpy(&word, rows[8 * matrix + lane / 4] + lane % 4 * 4, 4);
      warp[lane].set(results[matrix], word);
    }
  }
}

void multiply(const Statement &s, Thread *warp, bool isSignedA,
              bool isSignedB) {
  int16_t a[16][32], b[8][32];
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    size_t group = lane / 4, inGroup = lane % 4;
    auto element = [&](size_t operand, size_t i, bool isSigned) {
      uint8_t byte =
          warp[lane].registers[s.operands[operand][i / 4]] >> i % 4 * 8;
      return static_cast<int16_t>(isSigned && byte > 127 ? byte - 256 : byte);
    };
    for (size_t i = 0; i < 16; ++i)
      a[i < 4 || (i >= 8 && i < 12) ? group : group + 8]
       [inGroup * 4 + i % 4 + (i < 8 ? 0 : 16)] = element(1, i, isSignedA);
    for (size_t i = 0; i < 8; ++i)
      b[group][inGroup * 4 + i % 4 + (i < 4 ? 0 : 16)] =
          element(2, i, isSignedB);
  }
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    uint32_t sums[4];
    for (size_t i = 0; i < 4; ++i) {
      size_t row = lane / 4 + (i < 2 ? 0 : 8), column = lane % 4 * 2 + i % 2;
      int32_t dot = 0;
      for (size_t depth = 0; depth < 32; ++depth)
        dot += a[row][depth] * b[column][depth];
      sums[i] = warp[lane].get<uint32_t>(s.operands[3][i]) + dot;
    }
    for (size_t i = 0; i < 4; ++i)
      warp[lane].set(s.operands[0][i], sums[i]);
  }
}

void exchange(const Statement &s, Thread *warp) {
  if (warp->get<uint32_t>(s[3]) != kWarpSize - 1 ||
      warp->get<uint32_t>(s[4]) != UINT32_MAX || s.operands[0].size() != 1)
    throw Fault("only shuffles among a whole warp are known");
  uint32_t values[kWarpSize];
  for (size_t lane = 0; lane < kWarpSize; ++lane)
    values[lane] = warp[lane].get<uint32_t>(s[1]);
  for (size_t lane = 0; lane < kWarpSize; ++lane)
    warp[lane].set(s[0],
                   values[(lane ^ warp[lane].get<uint32_t>(s[2])) % kWarpSize]);
}

/// Threads could do this alone, but the banks are shared.
void startCopies(const Statement &s, Thread *warp) {
  countBankConflicts(warp, kWarpSize, s.operands[0]);
  for (Thread *t = warp; t != warp + kWarpSize; ++t) {
    auto count = t->get<uint32_t>(s[s.operands.size() - 1]);
    if (t->get<uint32_t>(s[2]) != kRowBytes || count % kRowBytes != 0)
      throw Fault("only copies of 16 bytes are known");
    Thread::Copy copy{
        access(t->block->shared, getAddress(*t, s.operands[0]), kRowBytes),
        {},
        t->committedGroups};
    if (count > 0) {
      auto [memory, offset] =
          t->block->global.find(getAddress(*t, s.operands[1]));
      std::copy_n(access(memory, offset, kRowBytes), kRowBytes,
                  copy.bytes.begin());
    }
    // It may also arrive at once, so nothing may rely on the old bytes.
    std::fill_n(copy.target, kRowBytes, kPoison);
    t->copies.push_back(copy);
  }
}

} // namespace

WarpAction decodeCollective(const Statement &s) {
  const std::string &op = s.words[0];
  if (op == "ldmatrix" && s.has("m8n8") && !s.has("trans"))
    return [s](Thread *warp) { loadMatrices(s, warp); };
  if (op == "mma" && s.has("m16n8k32") && s.words.back() == "s32")
    return [s, isSignedA = s.words.end()[-3] == "s8",
            isSignedB = s.words.end()[-2] == "s8"](Thread *warp) {
      multiply(s, warp, isSignedA, isSignedB);
    };
  if (op == "shfl" && s.has("bfly"))
    return [s](Thread *warp) { exchange(s, warp); };
  if (op == "cp" && s.has("shared"))
    return [s](Thread *warp) { startCopies(s, warp); };
  return nullptr;
}

} // namespace qopt::emulator
