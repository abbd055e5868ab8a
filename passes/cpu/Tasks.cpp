#include "passes/cpu/Tasks.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "passes/codegen/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace qopt {

Work Work::of(ArrayRef<Operation *> ops, ArrayRef<Value> locals) {
  Work work;
  // A pool reads one buffer through several views.
  llvm::SmallMapVector<Value, int64_t, 4> touched;
  auto sizeOf = [](Value buffer) {
    return kernel::getBytes(buffer).estimate();
  };
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()) &&
          !llvm::is_contained(locals, getRootBuffer(operand)))
        touched[getRootBuffer(operand)] += sizeOf(operand);
  for (auto [root, bytes] : touched)
    work.bytes += std::min(bytes, sizeOf(root));
  return work;
}

Work Work::of(Operation *op) {
  Work work = of(op, {});
  if (auto attention = dyn_cast<kernel::AttentionOp>(op)) {
    Sizes keys = kernel::getSizes(attention.getKey())
                     .permute(attention.getAxesOf(attention.getKeyMutable()));
    Size rows =
        multiplyAll(kernel::getSizes(attention.getInit()).view().drop_back());
    int64_t scores = (rows * keys.end()[-2]).estimate();
    for (ShapedType factor :
         {attention.getKey().getType(), attention.getValue().getType()})
      if (factor.getElementType().isInteger())
        work.multiplyAdds += scores * factor.getShape().back();
    return work;
  }
  int64_t depth = 0;
  if (auto conv = dyn_cast<kernel::ConvOp>(op)) {
    ShapedType weights = conv.getWeights().getShapedType();
    depth = ShapedType::getNumElements(weights.getShape().drop_front());
    work.bytes += static_cast<int64_t>(qnn::getByteSize(weights));
  } else if (auto product = dyn_cast<kernel::MatMulOp>(op)) {
    depth = kernel::getSizes(product.getLhs()).back().estimate();
  }
  if (depth > 0 && getElementTypeOrSelf(op->getOperand(0)).isInteger())
    work.multiplyAdds =
        depth * kernel::getCount(op->getOperands().back()).estimate();
  return work;
}

void turnCopiesIntoLinalg(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](memref::CopyOp copy) {
    rewriter.setInsertionPoint(copy);
    rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                copy.getTarget());
  });
}

TaskBuilder::TaskBuilder(Location loc)
    : KernelBuilder(loc),
      function(func::FuncOp::create(
          loc, "task", getFunctionType({getIndexType(), getIndexType()}, {}))) {
  function->setPrivate();
  setInsertionPointToStart(function->addEntryBlock());
  setInsertionPoint(func::ReturnOp::create(*this));
}

Value TaskBuilder::insertBuffer(size_t index, Type type) {
  (void)function->insertArgument(
      index, type,
      getDictionaryAttr(
          getNamedAttr(LLVM::LLVMDialect::getNoAliasAttrName(), getUnitAttr())),
      getLoc());
  return function->getArgument(index);
}

static MemRefType getPassedType(Value root) {
  auto type = cast<MemRefType>(root.getType());
  return type.hasStaticShape() ? type
                               : MemRefType::get(0, type.getElementType());
}

Value TaskBuilder::capture(Value root) {
  size_t index = llvm::find(buffers, root) - buffers.begin();
  return buffers.insert(root) ? insertBuffer(index, getPassedType(root))
                              : function->getArgument(index);
}

Value TaskBuilder::addParameter(MemRefType type) {
  return insertBuffer(function->getNumArguments() - 2, type);
}

func::FuncOp TaskSet::add(TaskBuilder &task) {
  task.function->setName(prefix);
  return cast<func::FuncOp>(
      keepOnce(task.function.release().getOperation(), symbols));
}

/// The least extent that is worth sharing, or null if any is.
static IntegerAttr findLeastShared(mlir::Builder &b, const TaskBuilder &task) {
  double times = std::max(
      static_cast<double>(task.work.bytes) / Work::kMinSharedBytes,
      static_cast<double>(task.work.multiplyAdds) / Work::kMinSharedProducts);
  double least = static_cast<double>(task.extent.estimate()) / times;
  return times > 0 && least > 2 ? b.getI64IntegerAttr(std::lround(least))
                                : nullptr;
}

void TaskSet::run(TaskBuilder &task, Operation *anchor) {
  func::FuncOp function = add(task);
  ImplicitLocOpBuilder b(anchor->getLoc(), anchor);
  auto operands = llvm::map_to_vector(task.buffers, [&](Value root) {
    return root.getType() == getPassedType(root)
               ? root
               : kernel::viewAs(b, root, {Size(0)});
  });
  Operation *call = nullptr;
  if (task.isShared && task.extent != 1) {
    bool isFixed = task.extent.isFixed();
    call = kernel::LaunchOp::create(
        b, function.getName(), operands, isFixed ? task.extent.get() : 1,
        isFixed ? Value() : kernel::buildSize(b, task.extent),
        isFixed ? nullptr : findLeastShared(b, task));
  } else {
    operands.push_back(b.create<arith::ConstantIndexOp>(0));
    operands.push_back(kernel::buildSize(b, task.extent));
    call = func::CallOp::create(b, function, operands);
  }
  call->setAttr(kImplementationAttr, b.getStringAttr(task.implementation));
  call->setAttr(kWorkAttr, b.getDenseI64ArrayAttr(
                               {task.work.multiplyAdds, task.work.bytes}));
}

} // namespace qopt
