#include "dialects/qnn/Elements.h"
#include "dialects/qnn/OpenSizes.h"
#include "lib/runtime/Abi.h"
#include "passes/codegen/Lifetimes.h"
#include "passes/codegen/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "passes/codegen/Passes.h.inc"

namespace {
/// Hands out the lowest free range that fits, which keeps the arena hot.
class Arena {
public:
  int64_t allocate(int64_t bytes) {
    bytes = llvm::alignTo(std::max<int64_t>(bytes, 1), runtime::kAlignment);
    int64_t offset = 0;
    for (auto [begin, end] : used) {
      if (offset + bytes <= begin)
        break;
      offset = end;
    }
    used[offset] = offset + bytes;
    size = std::max(size, offset + bytes);
    return offset;
  }
  void release(int64_t offset) { used.erase(offset); }
  int64_t getSize() const { return size; }

private:
  std::map<int64_t, int64_t> used;
  int64_t size = 0;
};

LogicalResult planMemory(func::FuncOp function, bool usesArena) {
  WalkResult checked = function.walk([&](memref::AllocOp alloc) -> WalkResult {
    if (!function.getBody().hasOneBlock() || alloc->getParentOp() != function ||
        !alloc.getType().hasStaticShape() ||
        !alloc.getType().getLayout().isIdentity())
      return alloc.emitOpError("must be static and outside control flow");
    return success();
  });
  if (checked.wasInterrupted())
    return failure();

  Block &body = function.front();
  Arena arena;
  DenseMap<Operation *, int64_t> offsets;
  walkLifetimes(
      body,
      [&](memref::AllocOp alloc) {
        offsets[alloc] = arena.allocate(
            static_cast<int64_t>(qnn::getByteSize(alloc.getType())));
      },
      [&](memref::AllocOp alloc) { arena.release(offsets[alloc]); });

  IRRewriter rewriter(function.getContext());
  if (failed(function.insertArgument(
          function.getNumArguments(),
          MemRefType::get({arena.getSize()}, rewriter.getI8Type()), {},
          function.getLoc())))
    return failure();
  for (auto alloc :
       llvm::make_early_inc_range(body.getOps<memref::AllocOp>())) {
    if (!usesArena) {
      alloc.removeAlignmentAttr();
      continue;
    }
    rewriter.setInsertionPoint(alloc);
    Value offset = rewriter.create<arith::ConstantIndexOp>(
        alloc.getLoc(), offsets.lookup(alloc));
    rewriter.replaceOpWithNewOp<memref::ViewOp>(alloc, alloc.getType(),
                                                body.getArguments().back(),
                                                offset, ValueRange());
  }
  return success();
}

struct PlanMemoryPass final : impl::PlanMemoryPassBase<PlanMemoryPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic() && !function->hasAttr(qnn::kInputSizesAttr) &&
          failed(planMemory(function, arena)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
