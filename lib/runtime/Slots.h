// Runs a script: the stages of a model, and the jumps between them.

#ifndef QOPT_LIB_RUNTIME_SLOTS_H
#define QOPT_LIB_RUNTIME_SLOTS_H

#include "lib/runtime/Abi.h"

#include <functional>
#include <memory>
#include <vector>

namespace qopt::runtime {

/// A tensor between stages. Copies share their elements.
class Slot {
public:
  /// For the caller's memory.
  void borrow(const void *elements, std::vector<int64_t> sizes,
              size_t elementBytes);
  /// Gives memory for the elements, which is that of the last run if possible.
  void *reserve(std::vector<int64_t> sizes, size_t elementBytes);
  void append(const Slot &entry);

  const void *getData() const { return data; }
  size_t getBytes() const { return bytes; }
  const std::vector<int64_t> &getShape() const { return shape; }

private:
  void setShape(std::vector<int64_t> sizes, size_t elementBytes);
  /// Keeps the first `kept` bytes.
  char *makeRoom(size_t kept, size_t room);

  const void *data = nullptr;
  std::vector<int64_t> shape;
  size_t bytes = 0, capacity = 0;
  std::shared_ptr<void> memory;
};

/// Reserves the outputs, and computes them.
using StageRunner =
    std::function<void(size_t stage, const std::vector<Slot *> &inputs,
                       const std::vector<Slot *> &outputs)>;

/// The first of `slots` hold the inputs. Throws on failure.
void runScript(const int64_t *words, size_t numWords, std::vector<Slot> &slots,
               const StageRunner &runStage);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_SLOTS_H
