// The instructions that move one thread's values.

#include "test/emulator/Types.h"

#include <algorithm>

namespace qopt::emulator {
namespace {

/// Also packs a vector into one register, or unpacks it.
ThreadAction decodeMove(const Statement &s) {
  const std::vector<Slot> &to = s.operands[0], &from = s.operands[1];
  if (to.size() == 1 && (from.size() == 1 || s.has("param")))
    return [d = s[0], a = s[1]](Thread &t) { t.registers[d] = t.registers[a]; };
  size_t width =
      std::stoul(s.words.back().substr(1)) / std::max(to.size(), from.size());
  uint64_t mask = (uint64_t{1} << width) - 1;
  if (to.size() > 1)
    return [=](Thread &t) {
      uint64_t whole = t.registers[from[0]];
      for (size_t i = 0; i < to.size(); ++i)
        t.registers[to[i]] = whole >> i * width & mask;
    };
  return [=](Thread &t) {
    uint64_t whole = 0;
    for (size_t i = 0; i < from.size(); ++i)
      whole |= (t.registers[from[i]] & mask) << i * width;
    t.registers[to[0]] = whole;
  };
}

template <typename T>
ThreadAction decodeAccess(const Statement &s) {
  bool isLoad = s.words[0] == "ld", isShared = s.has("shared");
  std::vector<Slot> values = s.operands[isLoad ? 0 : 1];
  std::vector<Slot> address = s.operands[isLoad ? 1 : 0];
  return [=](Thread &t) {
    uint64_t at = t.getAddress(address);
    size_t count = values.size() * sizeof(T);
    uint8_t *bytes = isShared ? access(t.block->shared, at, count)
                              : t.accessGlobal(at, count, !isLoad);
    for (Slot slot : values) {
      T value = t.get<T>(slot);
      if (isLoad) {
        std::memcpy(&value, bytes, sizeof(T));
        t.set(slot, value);
      } else {
        std::memcpy(bytes, &value, sizeof(T));
      }
      bytes += sizeof(T);
    }
  };
}

/// A copy arrives as late as it may: when its thread waits for it.
void finishCopies(Thread &t, int64_t pendingGroups) {
  auto firstPending = std::find_if(
      t.copies.begin(), t.copies.end(), [&](const Thread::Copy &copy) {
        return copy.group >= t.committedGroups - pendingGroups;
      });
  for (auto copy = t.copies.begin(); copy != firstPending; ++copy)
    std::copy(copy->bytes.begin(), copy->bytes.end(), copy->target);
  t.copies.erase(t.copies.begin(), firstPending);
}

} // namespace

ThreadAction decodeTransfer(const Statement &s) {
  const std::string &op = s.words[0];
  if (op == "mov" || op == "cvta" || s.has("param"))
    return decodeMove(s);
  if (op == "ld" || op == "st")
    return withType(s.words.back(),
                    [&](auto zero) { return decodeAccess<decltype(zero)>(s); });
  if (op == "griddepcontrol")
    return [waits = s.has("wait")](Thread &t) { t.isEarly &= !waits; };
  if (s.has("commit_group"))
    return [](Thread &t) { ++t.committedGroups; };
  if (s.has("wait_group"))
    return
        [count = s[0]](Thread &t) { finishCopies(t, t.get<int64_t>(count)); };
  return nullptr;
}

} // namespace qopt::emulator
