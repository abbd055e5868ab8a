// The instructions that a warp runs together. The layouts of the fragments are
// those of NVIDIA's PTX ISA, under "Warp Level Matrix Multiply-Accumulate
// Instructions".

#include "test/emulator/Machine.h"

#include <algorithm>

namespace qopt::emulator {
namespace {

constexpr size_t kRowBytes = 16;

/// Shared memory serves eight accesses of 16 bytes at once, if between them
/// they use each of its 32 banks of 4 bytes once.
void countBankConflicts(Thread *warp, size_t lanes,
                        const std::vector<Slot> &address) {
  for (size_t first = 0; first < lanes; first += 8) {
    unsigned used = 0;
    for (size_t lane = first; lane < first + 8; ++lane)
      used |= 1U << warp[lane].getAddress(address) / kRowBytes % 8;
    warp->block->counters.bankConflicts += used != 0xFF ? 1 : 0;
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
                        warp[lane].getAddress(s.operands[1]), kRowBytes);
  for (size_t matrix = 0; matrix < results.size(); ++matrix) {
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      uint32_t word = 0;
      std::memcpy(&word, rows[8 * matrix + lane / 4] + lane % 4 * 4, 4);
      warp[lane].set(results[matrix], word);
    }
  }
}

/// In bytes, the fragments of all types are laid out alike.
void multiply(const Statement &s, Thread *warp, const Multiplier &multiplier) {
  Step a[16], b[8];
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    size_t group = lane / 4, inGroup = lane % 4;
    for (size_t i = 0; i < 4; ++i)
      a[group + i % 2 * 8][inGroup + i / 2 * 4] =
          warp[lane].get<uint32_t>(s.operands[1][i]);
    for (size_t i = 0; i < 2; ++i)
      b[group][inGroup + i * 4] = warp[lane].get<uint32_t>(s.operands[2][i]);
  }
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    uint32_t sums[4];
    for (size_t i = 0; i < 4; ++i)
      sums[i] = multiplier(a[lane / 4 + i / 2 * 8], b[lane % 4 * 2 + i % 2],
                           warp[lane].get<uint32_t>(s.operands[3][i]));
    for (size_t i = 0; i < 4; ++i)
      warp[lane].set(s.operands[0][i], sums[i]);
  }
}

template <typename A, typename B, typename Sum>
uint32_t addProducts(const Step &a, const Step &b, uint32_t bits) {
  A left[sizeof a / sizeof(A)];
  B right[sizeof b / sizeof(B)];
  Sum sum;
  std::memcpy(left, &a, sizeof a);
  std::memcpy(right, &b, sizeof b);
  std::memcpy(&sum, &bits, sizeof sum);
  for (size_t i = 0; i < std::size(left); ++i)
    sum += static_cast<Sum>(left[i]) *
           static_cast<Sum>(right[i]); // NOLINT(bugprone-signed-char-misuse)
  std::memcpy(&bits, &sum, sizeof sum);
  return bits;
}

/// The low bits of each float are ignored.
uint32_t addTf32Products(const Step &a, const Step &b, uint32_t bits) {
  auto truncate = [](Step step) {
    for (uint32_t &word : step)
      word &= kTf32Bits;
    return step;
  };
  return addProducts<float, float, float>(truncate(a), truncate(b), bits);
}

void exchange(const Statement &s, Thread *warp) {
  if (warp->get<uint32_t>(s[3]) != kWarpSize - 1 ||
      warp->get<uint32_t>(s[4]) != UINT32_MAX || s.operands[0].size() != 1)
    throw Fault("only shuffles among a whole warp are known");
  uint32_t values[kWarpSize];
  for (size_t lane = 0; lane < kWarpSize; ++lane)
    values[lane] = warp[lane].get<uint32_t>(s[1]);
  for (size_t lane = 0; lane < kWarpSize; ++lane)
    warp[lane].set(
        s[0],
        values[((s.has("bfly") ? lane : 0) ^ warp[lane].get<uint32_t>(s[2])) %
               kWarpSize]);
}

/// Threads could do this alone, but the banks are shared.
void startCopies(const Statement &s, Thread *warp) {
  countBankConflicts(warp, kWarpSize, s.operands[0]);
  for (Thread *t = warp; t != warp + kWarpSize; ++t) {
    auto count = t->get<uint32_t>(s[s.operands.size() - 1]);
    if (t->get<uint32_t>(s[2]) != kRowBytes || count % kRowBytes != 0)
      throw Fault("only copies of 16 bytes are known");
    Thread::Copy copy{
        access(t->block->shared, t->getAddress(s.operands[0]), kRowBytes),
        {},
        t->committedGroups};
    if (count > 0)
      std::copy_n(t->accessGlobal(t->getAddress(s.operands[1]), kRowBytes),
                  kRowBytes, copy.bytes.begin());
    // It may also arrive at once, so nothing may rely on the old bytes.
    std::fill_n(copy.target, kRowBytes, kPoison);
    t->copies.push_back(copy);
  }
}

} // namespace

Multiplier findMultiplier(const std::string &left, const std::string &right,
                          const std::string &shape) {
  auto is = [&](const char *a, const char *b, const std::string &depth) {
    return left == a && right == b && shape.substr(shape.find('k')) == depth;
  };
  return is("u8", "s8", "k32")     ? addProducts<uint8_t, int8_t, uint32_t>
         : is("s8", "s8", "k32")   ? addProducts<int8_t, int8_t, uint32_t>
         : is("f16", "f16", "k16") ? addProducts<_Float16, _Float16, float>
         : is("tf32", "tf32", "k8")
             ? addTf32Products
             : throw Fault("unknown factors of '" + shape + "'");
}

WarpAction decodeCollective(const Statement &s) {
  const std::string &op = s.words[0];
  if (op == "ldmatrix" && s.has("m8n8") && !s.has("trans"))
    return [s](Thread *warp) { loadMatrices(s, warp); };
  if (op == "mma" && s.words[3].rfind("m16n8k", 0) == 0)
    return [s, multiplier = findMultiplier(s.words.end()[-3], s.words.end()[-2],
                                           s.words[3])](Thread *warp) {
      multiply(s, warp, multiplier);
    };
  if (op == "elect")
    return [elected = s.operands[0].at(1)](Thread *warp) {
      // Which one is not specified.
      for (size_t lane = 0; lane < kWarpSize; ++lane)
        warp[lane].set(elected, lane == 5);
    };
  if (op == "shfl" && (s.has("bfly") || s.has("idx")))
    return [s](Thread *warp) { exchange(s, warp); };
  if (op == "cp" && s.has("shared") && !s.has("bulk"))
    return [s](Thread *warp) { startCopies(s, warp); };
  return nullptr;
}

} // namespace qopt::emulator
