#include "lib/runtime/Slots.h"

#include "lib/runtime/Failure.h"
#include "lib/runtime/Memory.h"

#include <algorithm>
#include <cstring>

namespace qopt::runtime {

void Slot::setShape(std::vector<int64_t> sizes, size_t elementBytes) {
  shape = std::move(sizes);
  bytes = elementBytes;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      throw std::bad_alloc();
}

char *Slot::makeRoom(size_t kept, size_t room) {
  if (memory.use_count() != 1 || capacity < bytes) {
    std::shared_ptr<void> fresh = allocateAligned(std::max<size_t>(room, 1));
    if (!fresh)
      throw std::bad_alloc();
    if (kept > 0)
      std::memcpy(fresh.get(), data, kept);
    memory = std::move(fresh);
    capacity = room;
  }
  data = memory.get();
  return static_cast<char *>(memory.get());
}

void Slot::borrow(const void *elements, std::vector<int64_t> sizes,
                  size_t elementBytes) {
  setShape(std::move(sizes), elementBytes);
  data = elements;
}

void *Slot::reserve(std::vector<int64_t> sizes, size_t elementBytes) {
  setShape(std::move(sizes), elementBytes);
  return makeRoom(0, bytes);
}

void Slot::append(const Slot &entry) {
  if (shape[0] == 0)
    std::copy(entry.shape.begin(), entry.shape.end(), shape.begin() + 1);
  if (!std::equal(entry.shape.begin(), entry.shape.end(), shape.begin() + 1))
    throw Failure(QOPT_ERROR_RUN,
                  "a loop stacks tensors whose shapes differ between passes");
  ++shape[0];
  size_t kept = bytes;
  bytes += entry.bytes;
  char *elements = makeRoom(kept, 2 * bytes);
  if (entry.bytes > 0)
    std::memcpy(elements + kept, entry.data, entry.bytes);
}

static void measureSlot(const Slot &from, Slot &to) {
  constexpr int64_t kLargest = INT32_MAX;
  int64_t size = *static_cast<const int64_t *>(from.getData());
  if (size < 0 || size > kLargest)
    throw Failure(QOPT_ERROR_RUN, "the model computed " + std::to_string(size) +
                                      " as the size of a tensor");
  to.borrow(nullptr, {size}, 0);
}

void runScript(const int64_t *words, size_t numWords, std::vector<Slot> &slots,
               const StageRunner &runStage) {
  const int64_t *next = words;
  auto takeSlot = [&]() -> Slot & { return slots[*next++]; };
  std::vector<Slot *> inputs, outputs;
  while (next != words + numWords) {
    switch (auto command = static_cast<Command>(*next++)) {
    case Command::Run: {
      int64_t stage = *next++;
      inputs.resize(*next++);
      outputs.resize(*next++);
      for (std::vector<Slot *> *list : {&inputs, &outputs})
        std::generate(list->begin(), list->end(), [&] { return &takeSlot(); });
      runStage(stage, inputs, outputs);
      break;
    }
    case Command::JumpUnless:
      next = *static_cast<const char *>(slots[next[0]].getData()) != 0
                 ? next + 2
                 : words + next[1];
      break;
    case Command::Jump:
      next = words + *next;
      break;
    case Command::Clear: {
      Slot &to = takeSlot();
      const int64_t *sizes = next + 1;
      next = sizes + *next;
      to.reserve({sizes, next}, 0);
      break;
    }
    default:
      const Slot &from = takeSlot();
      Slot &to = takeSlot();
      if (command == Command::Copy)
        to = from;
      else if (command == Command::Measure)
        measureSlot(from, to);
      else
        to.append(from);
    }
  }
}

} // namespace qopt::runtime
