// A selection within each row, as shuffles of whole registers.

#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Pixels.h"

using namespace mlir;

namespace qopt::cpu {

/// Covers `indices` with windows of `size` out of a row's `length` elements.
static Value selectElements(Kernel &k, Address row, int64_t length,
                            int64_t size, ArrayRef<int64_t> indices) {
  auto width = static_cast<int64_t>(indices.size());
  SmallVector<int64_t> sorted(indices);
  llvm::sort(sorted);
  Value result;
  int64_t end = 0;
  for (int64_t index : sorted) {
    if (index < end)
      continue;
    int64_t first = std::min(index, length - size);
    end = first + size;
    auto isInside = [&](int64_t i) {
      return indices[i] >= index && indices[i] < end;
    };
    Value window = k.load(row + first, size);
    Value part = k.shuffle(window, window, width, [&](int64_t i) {
      return isInside(i) ? indices[i] - first : -1;
    });
    result = !result ? part : k.shuffle(result, part, width, [&](int64_t i) {
      return isInside(i) ? width + i : i;
    });
  }
  return result;
}

void generateShuffle(TaskSet &tasks, const Isa &isa, kernel::ShuffleOp op) {
  constexpr int64_t kRowsPerJob = 32;
  Kernel k(tasks, isa, op);
  k.implementation = "shuffle";
  k.work = Work::of(op);
  auto fitRegister = [&](int64_t count) {
    return isa.fitRegister(count,
                           op.getInit().getType().getElementTypeBitWidth());
  };
  int64_t length = op.getInput().getType().getShape().back();
  int64_t count = op.getIndicesAttr().getSize(), width = fitRegister(count);
  Pixels pixels = Pixels::of(op.getInput(), op.getInit(), /*steps=*/{},
                             /*mergesLines=*/true);
  Size parts = divideUp(pixels.along.extent, kRowsPerJob);
  Address input = k.open(op.getInput()), output = k.open(op.getInit());
  auto shuffleRow = [&](Int line, Int position) {
    auto [from, to] = pixels.locate(line, position);
    for (int64_t next = 0; next < count; next += width) {
      int64_t first = std::min(next, count - width);
      k.store(output + to + first,
              selectElements(k, input + from, length, fitRegister(length),
                             op.getIndices().slice(first, width)));
    }
  };
  k.runJobs(pixels.countLines() * parts, [&](Int job) {
    Int first = job % parts * kRowsPerJob;
    k.loop(first, (first + kRowsPerJob).atMost(pixels.along.extent),
           [&](Int row) { shuffleRow(job / parts, row); });
  });
}

} // namespace qopt::cpu
