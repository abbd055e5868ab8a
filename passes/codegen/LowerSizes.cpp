#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Sizes.h"
#include "dialects/qnn/OpenSizes.h"
#include "passes/codegen/Lifetimes.h"
#include "passes/codegen/Passes.h"
#include "passes/codegen/SizeProgram.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_LOWERSIZESPASS
#include "passes/codegen/Passes.h.inc"

namespace {
/// Gives each buffer a slot of the arena. Which of two buffers is the larger
/// may depend on the shapes, so a slot holds only one at a time.
class SlotPlan {
public:
  explicit SlotPlan(Block &body) {
    walkLifetimes(
        body, [&](memref::AllocOp alloc) { take(alloc); },
        [&](memref::AllocOp alloc) {
          freeSlots.insert(freeSlots.begin(), slotOf.at(alloc));
        });
  }

  /// The position in `program` of each slot's offset, and then of their end.
  SmallVector<int64_t> addOffsets(SizeProgram &program) const {
    SmallVector<int64_t> offsets = {program.add(0)};
    for (const Sizes &slot : slots) {
      int64_t largest = program.add(runtime::kAlignment);
      for (const Size &bytes : slot)
        largest = program.add(SizeProgram::Operator::Max, largest,
                              program.add(divideUp(bytes, runtime::kAlignment) *
                                          runtime::kAlignment));
      offsets.push_back(
          program.add(SizeProgram::Operator::Add, offsets.back(), largest));
    }
    return offsets;
  }

  DenseMap<Operation *, size_t> slotOf;

private:
  /// The free slot of the nearest size, and of those the one freed last, which
  /// is still in the cache.
  void take(memref::AllocOp alloc) {
    Size bytes = kernel::getBytes(alloc);
    auto findMisfit = [&, wanted = bytes.estimate()](size_t slot) {
      return std::pair(std::max<int64_t>(wanted - estimates[slot], 0),
                       estimates[slot]);
    };
    auto *best = llvm::min_element(freeSlots, [&](size_t a, size_t b) {
      return findMisfit(a) < findMisfit(b);
    });
    size_t slot = slotOf[alloc] =
        best == freeSlots.end() ? slots.size() : *best;
    if (slot == slots.size()) {
      slots.emplace_back();
      estimates.push_back(0);
    } else {
      freeSlots.erase(best);
    }
    if (!llvm::is_contained(slots[slot], bytes))
      slots[slot].push_back(bytes);
    estimates[slot] = std::max(estimates[slot], bytes.estimate());
  }

  SmallVector<Sizes, 0> slots;
  SmallVector<int64_t> estimates;
  SmallVector<size_t> freeSlots;
};

class SizeLowering {
public:
  SizeLowering(func::FuncOp entry, SymbolTable &symbols, bool usesArena)
      : entry(entry), symbols(symbols), usesArena(usesArena),
        b(entry.getLoc(), entry.getContext()),
        program(static_cast<int64_t>(takeSizes(qnn::kInputSizesAttr).size())) {}

  void run() {
    auto refusals = cast<ArrayAttr>(entry->removeAttr(qnn::kRefusalsAttr));
    for (auto [size, refusal] :
         llvm::zip(takeSizes(qnn::kConditionsAttr),
                   refusals.getAsValueRange<StringAttr>()))
      program.addCondition(size, refusal);
    for (const Size &size : takeSizes(qnn::kResultSizesAttr))
      program.addOutputDim(size);

    // A GPU keeps its own copies of these buffers.
    bool isForGpu = entry->getParentOp()->hasAttr(
        gpu::GPUDialect::getContainerModuleAttrName());
    SmallVector<int64_t> bytes;
    if (isForGpu)
      for (Value port : entry.getArguments())
        bytes.push_back(program.add(kernel::getBytes(port)));

    SlotPlan plan(entry.front());
    passPointers();
    Value list = insertPointer(entry, entry.getNumArguments(), b.getI64Type());
    int64_t arenaBytes = placeBuffers(plan, list);
    passListToTasks(list);
    loadSizes(entry, list);
    bytes.push_back(arenaBytes);
    if (isForGpu)
      entry->setAttr(kBufferBytesAttr, b.getDenseI64ArrayAttr(bytes));

    b.clearInsertionPoint();
    std::vector<int64_t> table = program.finish(arenaBytes);
    symbols.insert(LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI64Type(), table.size()),
        /*isConstant=*/true, LLVM::Linkage::External,
        (entry.getName() + runtime::kSizesSuffix).str(),
        b.getI64TensorAttr(table), alignof(int64_t)));
  }

private:
  Sizes takeSizes(StringRef name) {
    return qnn::readSizes(entry->removeAttr(name)).value_or(Sizes());
  }

  /// A buffer of no elements is passed as a bare pointer.
  Value insertPointer(func::FuncOp function, unsigned index, Type element) {
    (void)function.insertArgument(index, MemRefType::get(0, element), {},
                                  function.getLoc());
    return function.getArgument(index);
  }

  void passPointers() {
    for (BlockArgument argument : entry.getArguments()) {
      Sizes shape = kernel::getSizes(argument);
      if (shape.areFixed())
        continue;
      argument.setType(MemRefType::get(0, getElementTypeOrSelf(argument)));
      b.setInsertionPointToStart(&entry.front());
      Value view = kernel::viewAs(b, argument, shape);
      argument.replaceAllUsesExcept(view, view.getDefiningOp());
    }
    entry.removeArgAttrsAttr();
    entry.setType(b.getFunctionType(entry.front().getArgumentTypes(), {}));
  }

  Value load(Value list, int64_t position) {
    Value number =
        memref::LoadOp::create(b, list, kernel::buildSize(b, position));
    return arith::IndexCastOp::create(b, b.getIndexType(), number);
  }

  /// Gives the position of the arena's size.
  int64_t placeBuffers(const SlotPlan &plan, Value list) {
    SmallVector<int64_t> offsets = plan.addOffsets(program);
    Value arena = insertPointer(entry, entry.getNumArguments(), b.getI8Type());
    for (auto alloc :
         llvm::make_early_inc_range(entry.getOps<memref::AllocOp>())) {
      if (!usesArena) {
        alloc.removeAlignmentAttr();
        continue;
      }
      b.setInsertionPoint(alloc);
      Value offset = load(list, offsets[plan.slotOf.lookup(alloc)]);
      alloc->replaceAllUsesWith(memref::ViewOp::create(
          b, alloc.getType(), arena, offset, alloc.getDynamicSizes()));
      alloc.erase();
    }
    return offsets.back();
  }

  void passListToTasks(Value list) {
    DenseMap<StringAttr, bool> takesList;
    // The list comes before the last `numAfter` arguments.
    auto prepare = [&](StringAttr name, unsigned numAfter = 2) {
      auto [known, isNew] = takesList.try_emplace(name);
      auto task = symbols.lookup<func::FuncOp>(name);
      if (isNew &&
          task.walk([](kernel::SizeOp) { return WalkResult::interrupt(); })
              .wasInterrupted()) {
        known->second = true;
        loadSizes(task, insertPointer(task, task.getNumArguments() - numAfter,
                                      b.getI64Type()));
      }
      return known->second;
    };
    for (auto launch : entry.getOps<kernel::LaunchOp>())
      if (prepare(launch.getTaskAttr().getAttr()))
        launch.getBuffersMutable().append(list);
    for (auto call : entry.getOps<func::CallOp>())
      if (prepare(call.getCalleeAttr().getAttr()))
        call->insertOperands(call.getNumOperands() - 2, list);
    for (auto conv : entry.getOps<kernel::ConvOp>())
      if (conv.getFinish() && prepare(conv.getFinishAttr().getAttr(), 4))
        conv.getExtrasMutable().append(list);
  }

  void loadSizes(func::FuncOp function, Value list) {
    SmallVector<kernel::SizeOp> ops;
    function.walk([&](kernel::SizeOp op) { ops.push_back(op); });
    DenseMap<Attribute, Value> loaded;
    for (kernel::SizeOp op : ops) {
      Value &size = loaded[op.getFormulaAttr()];
      b.setInsertionPointToStart(&function.front());
      if (!size && !op->use_empty())
        size = load(list, program.add(*kernel::findSize(op.getResult())));
      if (size)
        op.getResult().replaceAllUsesWith(size);
      op.erase();
    }
  }

  func::FuncOp entry;
  SymbolTable &symbols;
  bool usesArena;
  ImplicitLocOpBuilder b;
  SizeProgram program;
};

struct LowerSizesPass final : impl::LowerSizesPassBase<LowerSizesPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (!function->hasAttr(qnn::kInputSizesAttr))
        continue;
      if (!function->hasAttr(qnn::kRefusalsAttr) ||
          !llvm::all_of(function.getArguments(), [](Value buffer) {
            return isa<MemRefType>(buffer.getType()) &&
                   kernel::findSizes(buffer);
          })) {
        function.emitOpError("needs qopt-open-shapes and qopt-bufferize first");
        return signalPassFailure();
      }
      SizeLowering(function, symbols, arena).run();
    }
  }
};
} // namespace
} // namespace qopt
