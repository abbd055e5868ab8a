// The task that the runtime's Winograd kernel calls with its sums.

#include "lib/runtime/Abi.h"
#include "passes/cpu/kernels/Epilogue.h"
#include "passes/cpu/kernels/Generators.h"

using namespace mlir;

namespace qopt::cpu {

void generateWinogradEpilogue(TaskSet &tasks, const Isa &isa,
                              kernel::ConvOp op) {
  constexpr int64_t kChannels = runtime::kFinishChannels;
  Kernel k(tasks, isa, op);
  Epilogue epilogue(k, op);
  // A buffer of no elements is passed as a bare pointer.
  Address sums{k.addParameter(MemRefType::get(0, k.getI32Type())), k.number(0)};
  Address offsets{k.addParameter(MemRefType::get(0, k.getI64Type())),
                  k.number(0)};
  Int channel{&k, k.getBegin()}, count{&k, k.getEnd()};
  k.loop(k.number(0), count, [&](Int pixel) {
    Values row;
    for (int64_t first = 0; first < kChannels; first += isa.lanes)
      row.push_back(k.load(sums + pixel * kChannels + first, isa.lanes));
    epilogue.finish(
        {row}, channel,
        {epilogue.getOutput() + k.loadIndex(offsets + pixel) + channel, 0,
         kChannels});
  });
  op.getExtrasMutable().assign(k.getCaptured());
  op.setFinish(tasks.add(k).getName());
  op.getEpilogue().getBlocks().clear();
}

} // namespace qopt::cpu
