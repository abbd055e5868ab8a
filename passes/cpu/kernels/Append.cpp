// The copy of a decoder's cache into the longer one, which is not needed where
// the caller gives both the same address.

#include "passes/codegen/Views.h"
#include "passes/cpu/kernels/Generators.h"

using namespace mlir;

namespace qopt::cpu {

bool copiesState(memref::CopyOp op) {
  std::optional<Layout> from = findLayout(op.getSource()),
                        to = findLayout(op.getTarget());
  return isa<BlockArgument>(op.getSource()) &&
         isa<BlockArgument>(getRootBuffer(op.getTarget())) &&
         op.getTarget().getDefiningOp<memref::SubViewOp>() && from && to &&
         to->offset == 0 && from->strides == to->strides;
}

void generateAppend(TaskSet &tasks, const Isa &isa, memref::CopyOp op) {
  Kernel k(tasks, isa, op);
  k.implementation = "keep";
  Address from = k.open(op.getSource()), to = k.open(op.getTarget());
  auto locate = [&](Address first) {
    return memref::ExtractAlignedPointerAsIndexOp::create(k, first.buffer);
  };
  Value source = locate(from), target = locate(to);
  k.runJobs(1, [&](Int) {
    k.when(arith::CmpIOp::create(k, arith::CmpIPredicate::ne, source, target),
           [&] {
             k.loopInPowers(k.number(kernel::getCount(op.getSource())),
                            isa.lanes, [&](Int at, int64_t count) {
                              k.store(to + at, k.load(from + at, count));
                            });
           });
  });
}

} // namespace qopt::cpu
