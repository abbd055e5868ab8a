#include "passes/cpu/kernels/Pairing.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace qopt::cpu {

/// For every two weights, the sum of those above zero and of those below.
static std::vector<uint8_t> findSignedSums(ArrayRef<char> weights) {
  std::vector<uint8_t> sums(weights.size());
  for (size_t i = 0; i < weights.size(); i += 2) {
    auto first = static_cast<int8_t>(weights[i]);
    auto second = static_cast<int8_t>(weights[i + 1]);
    sums[i] = std::max<int>(first, 0) + std::max<int>(second, 0);
    sums[i + 1] = std::max(-first, 0) + std::max(-second, 0);
  }
  return sums;
}

static bool fitTogether(const uint8_t *first, const uint8_t *second,
                        size_t count) {
  // No early exit, so that it vectorizes.
  uint8_t overflows = 0;
  for (size_t i : seq(count))
    overflows |= first[i] > static_cast<uint8_t>(kMaxWeightSum - second[i]);
  return overflows == 0;
}

/// Each step takes the first later one that fits. Returns the number of pairs.
static int32_t orderPanel(ArrayRef<char> panel, size_t stepBytes,
                          SmallVectorImpl<size_t> &order) {
  // Bounds the time to compile.
  constexpr size_t kMaxDistance = 64;
  std::vector<uint8_t> sums = findSignedSums(panel);
  size_t count = panel.size() / stepBytes;
  BitVector taken(count);
  SmallVector<size_t> singles;
  for (size_t step : seq(count)) {
    if (taken[step])
      continue;
    auto later = seq(step + 1, std::min(count, step + kMaxDistance));
    auto partner = find_if(later, [&](size_t other) {
      return !taken[other] && fitTogether(&sums[step * stepBytes],
                                          &sums[other * stepBytes], stepBytes);
    });
    if (partner == later.end()) {
      singles.push_back(step);
      continue;
    }
    taken.set(*partner);
    order.append({step, *partner});
  }
  auto pairs = static_cast<int32_t>(order.size() / 2);
  order.append(singles);
  return pairs;
}

std::vector<int32_t> pairSteps(MutableArrayRef<char> weights,
                               ArrayRef<int64_t> offsets, size_t stepBytes) {
  std::vector<int32_t> orders;
  for (char *next = weights.begin(); next != weights.end();) {
    std::vector<char> panel(next, next + offsets.size() * stepBytes);
    SmallVector<size_t> order;
    orders.push_back(orderPanel(panel, stepBytes, order));
    for (size_t step : order) {
      orders.push_back(static_cast<int32_t>(offsets[step]));
      next = std::copy_n(&panel[step * stepBytes], stepBytes, next);
    }
  }
  return orders;
}

} // namespace qopt::cpu
