// Gives a convolution's input real borders, so that every window is whole.

#include "passes/codegen/Views.h"
#include "passes/cpu/Layouts.h"
#include "passes/cpu/kernels/Generators.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace qopt::cpu {
namespace {

/// The room before and after each axis of a buffer.
struct Margins {
  explicit Margins(size_t rank) : before(rank), after(rank) {}

  void cover(kernel::ConvOp op) {
    size_t rank = op.getStrides().size();
    for (size_t i : llvm::seq(rank)) {
      before[i + 1] = std::max(before[i + 1], op.getPads()[i]);
      after[i + 1] = std::max(after[i + 1], op.getPads()[rank + i]);
    }
  }

  Sizes widen(Sizes shape) const {
    for (size_t axis : llvm::seq(shape.size()))
      shape[axis] += before[axis] + after[axis];
    return shape;
  }

  SmallVector<int64_t> before, after;
};

void fillRun(Kernel &k, Address first, int64_t count, int64_t fill) {
  Type element = getElementTypeOrSelf(first.buffer);
  unsigned bits = element.getIntOrFloatBitWidth();
  int64_t width = k.isa.fitRegister(count, bits);
  Value values = k.splat(
      element, static_cast<double>(llvm::SignExtend64(fill, bits)), width);
  k.loop(llvm::divideCeilSigned(count, width), [&](Int i) {
    k.store(first + (i * width).atMost(count - width), values);
  });
}

void fillMargins(Kernel &k, Address first, const Sizes &shape,
                 const Margins &margins, size_t axis, int64_t fill) {
  Size stride = shape.getStrides()[axis];
  auto fillLines = [&](Address start, int64_t count) {
    if (count == 0)
      return;
    if (stride.isFixed())
      return fillRun(k, start, count * stride.get(), fill);
    int64_t channels = shape.back().get();
    k.loop(stride * count / channels, [&](Int pixel) {
      fillRun(k, start + pixel * channels, channels, fill);
    });
  };
  int64_t before = margins.before[axis], after = margins.after[axis];
  fillLines(first, before);
  if (axis + 2 < shape.size())
    k.loop(shape[axis] - before - after, [&](Int i) {
      fillMargins(k, first + (i + before) * stride, shape, margins, axis + 1,
                  fill);
    });
  if (after > 0)
    fillLines(first + (shape[axis] - after) * stride, after);
}

/// Makes `op` read `padded`, which holds its input within `margins`.
void readPadded(TaskSet &tasks, const Isa &isa, kernel::ConvOp op, Value padded,
                const Margins &margins) {
  Sizes shape = kernel::getSizes(padded);
  Kernel k(tasks, isa, op);
  k.implementation = "borders";
  Address first = k.open(padded);
  k.runJobs(shape.front(), [&](Int sample) {
    fillMargins(k, first + sample * shape.getStrides().front(), shape, margins,
                1, op.getInputZeroPoint());
  });

  Margins own(shape.size());
  own.cover(op);
  SmallVector<int64_t> offsets = margins.before;
  for (auto [offset, pad] : llvm::zip(offsets, own.before))
    offset -= pad;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.getInputMutable().assign(buildView(
      b, padded, offsets, own.widen(kernel::getSizes(op.getInput()))));
  op.setPads(SmallVector<int64_t>(op.getPads().size(), 0));
}

void padInput(TaskSet &tasks, const Isa &isa, ArrayRef<kernel::ConvOp> readers,
              bool inPlace) {
  kernel::ConvOp first = readers.front();
  Value input = first.getInput();
  auto type = cast<MemRefType>(input.getType());
  Margins margins(type.getRank());
  for (kernel::ConvOp op : readers)
    margins.cover(op);
  ImplicitLocOpBuilder b(first.getLoc(),
                         inPlace ? input.getDefiningOp() : first);
  Sizes shape = kernel::getSizes(input);
  Value padded =
      kernel::buildBuffer(b, margins.widen(shape), type.getElementType());
  Value interior = buildView(b, padded, margins.before, shape);
  if (inPlace)
    replaceWithView(input.getDefiningOp<memref::AllocOp>(), interior);
  else
    memref::CopyOp::create(b, input, interior);
  for (kernel::ConvOp op : readers)
    readPadded(tasks, isa, op, padded, margins);
}

} // namespace

void makePaddingExplicit(TaskSet &tasks, const Isa &isa,
                         ArrayRef<kernel::ConvOp> convs) {
  llvm::MapVector<Value, SmallVector<kernel::ConvOp>> readers;
  for (kernel::ConvOp op : convs) {
    if (llvm::all_of(op.getPads(), std::logical_not<>()))
      continue;
    if (op.getInput().getDefiningOp<memref::AllocOp>() &&
        takesAnyLayout(op.getInput()))
      readers[op.getInput()].push_back(op);
    else
      padInput(tasks, isa, op, /*inPlace=*/false);
  }
  for (auto &[input, ops] : readers)
    padInput(tasks, isa, ops, /*inPlace=*/true);
}

} // namespace qopt::cpu
