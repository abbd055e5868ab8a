#include "dialects/qnn/Cells.h"
#include "dialects/qnn/Conditions.h"
#include "passes/codegen/Views.h"
#include "passes/gpu/ConvParts.h"
#include "passes/gpu/Generators.h"
#include "passes/gpu/Passes.h"
#include "passes/lower/ExpandPostOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_GENERATEGPUKERNELSPASS
#include "passes/gpu/Passes.h.inc"

namespace {
using namespace simt;

/// Unrelated ops in a row that a group looks past.
constexpr size_t kMaxSkipped = 4;

bool doesNothing(Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return llvm::is_contained(loops.getStaticLoopRanges(), 0);
  return kernel::isEmpty(op->getOperands().back());
}

LogicalResult checkBuffers(Operation *op, qnn::ConditionList &conditions) {
  if (op->getNumResults() > 0)
    return op->emitOpError("needs buffers");
  for (Value operand : op->getOperands()) {
    auto type = dyn_cast<MemRefType>(getRootBuffer(operand).getType());
    if (type &&
        (!kernel::findSizes(getRootBuffer(operand)) ||
         !type.getLayout().isIdentity() ||
         (!isa<linalg::LinalgOp, kernel::AttentionOp>(op) &&
          !cast<MemRefType>(operand.getType()).getLayout().isIdentity())))
      return op->emitOpError("needs contiguous buffers of static shape");
    Type element = getElementTypeOrSelf(operand);
    if (type &&
        (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64))
      return op->emitOpError("needs integers or floats of up to 64 bits");
    Size count = type ? kernel::getCount(getRootBuffer(operand)) : 0;
    if (!count.isFixed())
      conditions.add(INT32_MAX - count,
                     "a tensor would have more elements than GPU kernels take");
    else if (count.get() > INT32_MAX)
      return emitError(op->getLoc())
             << "a tensor has " << count.get()
             << " elements, but GPU kernels take at most " << INT32_MAX;
  }
  return success();
}

/// With the load of its flag.
void moveToEnd(cf::AssertOp check) {
  Operation *end = check->getBlock()->getTerminator();
  if (auto flag = check.getArg().getDefiningOp<memref::LoadOp>()) {
    check.getArgMutable().assign(OpBuilder(end).clone(*flag)->getResult(0));
    if (flag.use_empty())
      flag.erase();
  }
  check->moveBefore(end);
}

/// Turns a copy into linalg, and gives an epilogue contiguous buffers.
void normalize(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    linalg::CopyOp::create(b, copy.getSource(), copy.getTarget());
    return copy.erase();
  }
  auto attention = dyn_cast<kernel::AttentionOp>(op);
  if (!attention || !attention.hasPureBufferSemantics())
    return;
  for (OpOperand &operand :
       op->getOpOperands().take_back(attention.getExtras().size() + 1)) {
    Value view = operand.get();
    if (cast<MemRefType>(view.getType()).getLayout().isIdentity())
      continue;
    operand.set(kernel::buildBuffer(b, kernel::getSizes(view),
                                    getElementTypeOrSelf(view)));
    if (!attention.isDpsInit(&operand) || attention.readsInit())
      linalg::CopyOp::create(b, view, operand.get());
    if (attention.isDpsInit(&operand)) {
      b.setInsertionPointAfter(op);
      linalg::CopyOp::create(b, operand.get(), view);
    }
  }
}

class FunctionLowering {
public:
  explicit FunctionLowering(KernelSet &set) : set(set) {}

  LogicalResult lower(func::FuncOp function) {
    if (!function.getBody().hasOneBlock())
      return function.emitOpError("needs one block");
    Block &body = function.front();
    for (Operation &op : llvm::make_early_inc_range(body))
      normalize(&op);
    for (auto check : llvm::to_vector(body.getOps<cf::AssertOp>()))
      moveToEnd(check);
    WalkResult nested = function.walk([&](DestinationStyleOpInterface op) {
      return op->getBlock() == &body
                 ? WalkResult::advance()
                 : op.emitOpError("cannot be launched from inside another op");
    });
    if (nested.wasInterrupted())
      return failure();
    qnn::ConditionList conditions(function);
    for (Operation &op : llvm::make_early_inc_range(body))
      if (isa<DestinationStyleOpInterface>(op) &&
          (failed(checkBuffers(&op, conditions)) || failed(collect(&op))))
        return failure();
    if (function->hasAttr(qnn::kConditionsAttr))
      conditions.save();

    for (size_t index : llvm::seq(steps.size()))
      if (steps[index].op && steps[index].nest)
        if (std::optional<RowGroup> group = startRowGroup(*steps[index].nest))
          generateGroup(*group, index);
    for (size_t index : llvm::seq(steps.size()))
      if (steps[index].op && failed(generateAlone(index)))
        return failure();
    return success();
  }

private:
  /// An op that needs a kernel, or null once it has one.
  struct Step {
    Operation *op;
    std::optional<LoopNest> nest;
  };

  LogicalResult collect(Operation *op) {
    if (doesNothing(op)) {
      op->erase();
      return success();
    }
    if (auto layer = dyn_cast<kernel::LayerOpInterface>(op);
        layer && failed(lower::prepareEpilogue(layer)))
      return failure();
    auto loops = dyn_cast<linalg::LinalgOp>(op);
    steps.push_back({op, loops ? LoopNest::analyze(loops,
                                                   [&](StringRef cause) {
                                                     op->emitOpError(cause);
                                                   })
                               : std::nullopt});
    return success(!loops || steps.back().nest);
  }

  void generateGroup(RowGroup &group, size_t seed) {
    SmallVector<size_t> taken = {seed};
    for (size_t index = seed; index-- > 0;) {
      const Step &step = steps[index];
      if (!step.op || !step.nest || !group.prepend(*step.nest))
        break;
      taken.push_back(index);
    }
    // The group runs where its last op was, so after those that it skips.
    size_t last = seed;
    for (size_t index = seed + 1;
         index < steps.size() && index <= last + kMaxSkipped + 1; ++index) {
      const Step &step = steps[index];
      if (step.op && step.nest && group.append(*step.nest))
        taken.push_back(last = index);
      else if (!step.op || !group.isIndependentOf(step.op))
        break;
    }
    generateRowKernel(set, group);
    for (size_t index : taken)
      std::exchange(steps[index].op, nullptr)->erase();
  }

  /// Whether the step at `index` only fills what the next one reduces into.
  bool startsNextStep(size_t index) const {
    auto fill = dyn_cast<linalg::FillOp>(steps[index].op);
    if (!fill || index + 1 == steps.size())
      return false;
    auto next = dyn_cast_if_present<linalg::LinalgOp>(steps[index + 1].op);
    return next && next.getNumReductionLoops() > 0 &&
           llvm::equal(next.getDpsInits(), fill.getDpsInits()) &&
           next.getIndexingMapsArray().back().isProjectedPermutation() &&
           fill.value().getType() == getElementTypeOrSelf(fill.output());
  }

  LogicalResult generateAlone(size_t index) {
    const Step &step = steps[index];
    if (step.nest && startsNextStep(index)) {
      pendingStart = step.op->getOperand(0);
    } else if (step.nest) {
      generatePointKernel(set, *step.nest, std::exchange(pendingStart, {}));
    } else if (failed(llvm::TypeSwitch<Operation *, LogicalResult>(step.op)
                          .Case<kernel::AttentionOp, kernel::ConvOp,
                                kernel::MatMulOp>(
                              [&](auto op) { return generate(op); })
                          .Case([](kernel::LoopsOp op) {
                            return emitError(op.getLoc())
                                   << op.getTitle() << " has no GPU kernel";
                          })
                          .Case([](kernel::RecurrentOp op) {
                            return emitError(op.getLoc())
                                   << qnn::findCell(op.getWeights()
                                                        .getShapedType()
                                                        .getShape())
                                          ->name
                                   << " has no GPU kernel";
                          })
                          .Default([](Operation *op) {
                            return op->emitOpError("has no GPU kernel");
                          }))) {
      return failure();
    }
    step.op->erase();
    return success();
  }

  LogicalResult generate(kernel::AttentionOp op) {
    for (Value heads : {Value(op.getKey()), Value(op.getValue())})
      if (Size width = kernel::getSizes(heads).back();
          !width.isFixed() || width.get() > kMaxHeadWidth)
        return op.emitOpError("has no GPU kernel for heads wider than ")
               << kMaxHeadWidth;
    generateAttention(set, op);
    return success();
  }

  LogicalResult generate(kernel::MatMulOp op) {
    if (kernel::isEmpty(op.getLhs()))
      return op.emitOpError("has no GPU kernel");
    Size rowBytes =
        kernel::getSizes(op.getLhs()).back() * getElementBytes(op.getLhs());
    if (!usesTensorCores(op))
      generateDirectMatMul(set, op);
    else if (!op.getRhsTransposed() || rowBytes % kVectorBytes != 0)
      return op.emitOpError("has no kernel; run qopt-align-operands");
    else
      generateTensorCoreMatMul(set, op);
    return success();
  }

  LogicalResult generate(kernel::ConvOp op) {
    ConvSizes sizes(op);
    if (op.getWeights().getNumElements() * sizes.elementBytes > INT32_MAX / 2)
      return emitError(op.getLoc()) << "a layer has too many weights for a GPU";
    if (!sizes.usesTensorCores() || kernel::isEmpty(op.getInput()))
      generateDirectConv(set, op);
    else if (!sizes.isAligned())
      return op.emitOpError("has no kernel; run qopt-align-operands");
    else if (!generateStreamedConv(set, op))
      generateTensorCoreConv(set, op);
    return success();
  }

  KernelSet &set;
  std::vector<Step> steps;
  Value pendingStart;
};

struct GenerateGpuKernelsPass final
    : impl::GenerateGpuKernelsPassBase<GenerateGpuKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    const Architecture *architecture = findArchitecture(arch);
    if (!architecture) {
      emitError(getOperation().getLoc())
          << "'" << arch << "' is not a GPU that qopt knows, such as sm_90";
      return signalPassFailure();
    }
    Location nowhere = UnknownLoc::get(&getContext());
    TileChoices choices(rank);
    if (!tiles.empty() && failed(choices.read(nowhere, tiles)))
      return signalPassFailure();
    KernelSet set(getOperation(), *architecture, choices);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(FunctionLowering(set).lower(function)))
        return signalPassFailure();
    if (failed(choices.verifyUse(nowhere)))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
