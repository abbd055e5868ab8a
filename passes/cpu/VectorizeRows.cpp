#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/Layouts.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/kernels/Rows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_VECTORIZEROWSPASS
#include "passes/cpu/Passes.h.inc"

namespace {
using cpu::RowOp;
using cpu::Walk;

/// LLVM does better with shorter rows, by vectorizing across them.
constexpr int64_t kMinLength = 8;
/// These bound a task's stack and its time to compile.
constexpr int64_t kMaxFusedLength = 1 << 13;
constexpr size_t kMaxFusedOps = 16;

/// Whether each row of one op touches only what that row of the other writes.
bool staysWithinRows(const RowOp &writer, const RowOp &other) {
  const Walk &written = writer.walks.back();
  return llvm::all_of(other.walks, [&](const Walk &walk) {
    return walk.root != written.root ||
           (walk == written &&
            (walk.strides.back() == 0 || other.extents == writer.extents));
  });
}

/// Consecutive ops that can take turns on each row.
class Band {
public:
  explicit Band(const RowOp &first) : ops{first} {}

  bool add(linalg::LinalgOp op, bool atFront) {
    std::optional<RowOp> row = op ? RowOp::match(op) : std::nullopt;
    if (!row || ops.size() == kMaxFusedOps)
      return false;
    if (!row->combiner && ops.front().getRows().equals(row->extents))
      row->addUnitLoop();
    if (!row->hasContiguousRows() || row->getRows() != ops.front().getRows() ||
        row->extents.back() > kMaxFusedLength || !staysWithinRows(*row, *row) ||
        !llvm::all_of(ops, [&](const RowOp &other) {
          return staysWithinRows(*row, other) && staysWithinRows(other, *row);
        }))
      return false;
    ops.insert(atFront ? ops.begin() : ops.end(), *row);
    return true;
  }

  SmallVector<Value> findLocals() const {
    llvm::SmallSetVector<Value, 8> locals;
    auto isInside = [&](OpOperand *access) {
      return llvm::any_of(
          ops, [&](const RowOp &row) { return row.op == access->getOwner(); });
    };
    for (const RowOp &row : ops) {
      Value root = row.walks.back().root;
      if (ops.size() > 1 && root.getDefiningOp<memref::AllocOp>() &&
          llvm::all_of(cpu::findAccesses(root), isInside))
        locals.insert(root);
    }
    return SmallVector<Value>(locals.getArrayRef());
  }

  SmallVector<RowOp, 0> ops;
};

/// The linalg op that runs just before or after `op`, if it is one.
linalg::LinalgOp findNeighbour(Operation *op, bool before) {
  do
    op = before ? op->getPrevNode() : op->getNextNode();
  while (op && (isa<memref::AllocOp>(op) || isMemoryEffectFree(op)));
  return dyn_cast_if_present<linalg::LinalgOp>(op);
}

std::optional<Band> fuseAroundReduction(linalg::LinalgOp op) {
  std::optional<RowOp> row = RowOp::match(op);
  if (!row || !row->combiner || !row->hasContiguousRows() ||
      row->extents.back() < kMinLength || !staysWithinRows(*row, *row))
    return std::nullopt;
  Band band(*row);
  if (row->extents.back() > kMaxFusedLength)
    return band;
  while (band.add(findNeighbour(band.ops.front().op, true), true))
    ;
  while (band.add(findNeighbour(band.ops.back().op, false), false))
    ;
  return band;
}

std::optional<Band> takeAlone(linalg::LinalgOp op) {
  std::optional<RowOp> row = RowOp::match(op);
  if (!row || row->combiner)
    return std::nullopt;
  row->mergeLoops();
  if (!row->hasContiguousRows() || row->extents.back() < kMinLength)
    return std::nullopt;
  return Band(*row);
}

struct VectorizeRowsPass final
    : impl::VectorizeRowsPassBase<VectorizeRowsPass> {
  using Base::Base;

  void runOnOperation() override {
    const cpu::Isa *target = cpu::findIsa(isa);
    if (!target) {
      emitError(getOperation().getLoc()) << "unknown isa '" << isa << "'";
      return signalPassFailure();
    }
    turnCopiesIntoLinalg(getOperation());
    SmallVector<Operation *> ops;
    getOperation().walk([&](linalg::LinalgOp op) { ops.push_back(op); });

    TaskSet tasks(getOperation(), "rows");
    DenseSet<Operation *> erased;
    for (auto findBand : {fuseAroundReduction, takeAlone})
      for (Operation *op : ops) {
        std::optional<Band> band = erased.contains(op)
                                       ? std::nullopt
                                       : findBand(cast<linalg::LinalgOp>(op));
        if (!band)
          continue;
        cpu::generateRows(tasks, *target, band->ops, band->findLocals());
        for (RowOp &row : band->ops) {
          erased.insert(row.op);
          row.op->erase();
        }
      }
  }
};
} // namespace
} // namespace qopt
