// A context for a library whose model runs in stages.

#ifndef QOPT_LIB_RUNTIME_STAGEDCONTEXT_H
#define QOPT_LIB_RUNTIME_STAGEDCONTEXT_H

#include "lib/runtime/Context.h"
#include "lib/runtime/Library.h"
#include "lib/runtime/OpenSizes.h"
#include "lib/runtime/Slots.h"

namespace qopt::runtime {

/// Why `dims`, all those of all inputs, are outside the library's ranges, or
/// nothing.
std::string checkRanges(const Library &library,
                        const std::vector<int64_t> &dims);

/// Its functions throw on failure.
class StagedContext {
public:
  /// As for a `Context`.
  StagedContext(Library library, int threads, int device);

  /// `dims` have passed `checkRanges`.
  void run(const void *const *inputs, const std::vector<int64_t> &dims);
  /// Until the next run.
  const Slot &getOutput(size_t index) const {
    return slots[library.image->numInputs + index];
  }
  std::vector<std::string> getSlowReasons() const;
  bool usesGpu() const;

private:
  void runStage(size_t stage, const std::vector<Slot *> &inputs,
                const std::vector<Slot *> &outputs);

  Library library;
  std::vector<std::unique_ptr<Context>> contexts;
  std::vector<Slot> slots;
  OpenSizes sizes;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_STAGEDCONTEXT_H
