#include "lib/runtime/winograd/Shapes.h"
#include "passes/codegen/Descriptors.h"
#include "passes/codegen/Passes.h"
#include "passes/codegen/Views.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/lower/ExpandPostOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_GENERATECPUKERNELSPASS
#include "passes/cpu/Passes.h.inc"

namespace {
LogicalResult prepareOperands(Operation *op) {
  for (Value operand : op->getOperands()) {
    auto type = dyn_cast<MemRefType>(operand.getType());
    std::optional<Layout> layout = type ? findLayout(operand) : std::nullopt;
    if (!layout ||
        !llvm::is_contained({Size(0), Size(1)}, layout->strides.back()) ||
        kernel::isEmpty(operand))
      return op->emitOpError("needs buffers that are not empty, with static "
                             "strides and a contiguous last axis");
  }
  if (auto product = dyn_cast<kernel::MatMulOp>(op)) {
    auto fits = [](Value buffer, int64_t unit) {
      Size size = kernel::getSizes(buffer).back();
      return size.isFixed() || size % unit == 0;
    };
    bool inBytes = getElementTypeOrSelf(product.getLhs()).isInteger();
    if (!fits(product.getLhs(), inBytes ? cpu::kOpenDepthUnit : 1) ||
        !fits(product.getInit(), cpu::kOpenColumnUnit))
      return op->emitOpError(
          "needs its open axes padded; run qopt-choose-cpu-kernels");
  }
  auto layer = dyn_cast<kernel::LayerOpInterface>(op);
  // An epilogue can interleave the steps of a polynomial only if it sees them.
  return success(!layer || (succeeded(lower::prepareEpilogue(layer)) &&
                            succeeded(approximateMath(op))));
}

LogicalResult checkWinograd(kernel::ConvOp op) {
  if (!op.getWinograd() || !runtime::winograd::suitsKernel(describe(op)))
    return op.emitOpError(
        "has an epilogue, which needs a generated kernel or Winograd's");
  return success();
}

struct GenerateCpuKernelsPass final
    : impl::GenerateCpuKernelsPassBase<GenerateCpuKernelsPass> {
  using Base::Base;

  template <typename Op>
  SmallVector<Op> findGenerated() {
    SmallVector<Op> ops;
    getOperation().walk([&](Op op) {
      if (op.getGenerated())
        ops.push_back(op);
    });
    return ops;
  }

  void runOnOperation() override {
    const cpu::Isa *found = cpu::findIsa(isa);
    if (!found) {
      emitError(getOperation().getLoc()) << "unknown isa '" << isa << "'";
      return signalPassFailure();
    }
    if (amx && found->name != "avx512vnni") {
      emitError(getOperation().getLoc(), "amx needs isa=avx512vnni");
      return signalPassFailure();
    }
    cpu::Isa target = *found;
    target.hasAmx = amx;
    target.mayFuse = fma;
    auto convs = findGenerated<kernel::ConvOp>();
    auto products = findGenerated<kernel::MatMulOp>();
    auto attentions = findGenerated<kernel::AttentionOp>();
    auto blockLayers = findGenerated<kernel::BlockDenseOp>();
    auto isFit = [](Operation *op) { return succeeded(prepareOperands(op)); };
    SmallVector<kernel::ShuffleOp> shuffles;
    getOperation().walk([&](kernel::ShuffleOp op) { shuffles.push_back(op); });
    SmallVector<kernel::RecurrentOp> recurrents;
    getOperation().walk(
        [&](kernel::RecurrentOp op) { recurrents.push_back(op); });
    SmallVector<kernel::ConvOp> winograds;
    getOperation().walk([&](kernel::ConvOp op) {
      if (!op.getGenerated() && !op.getEpilogue().empty())
        winograds.push_back(op);
    });
    if (!llvm::all_of(winograds,
                      [&](kernel::ConvOp op) {
                        return succeeded(checkWinograd(op)) && isFit(op);
                      }) ||
        !llvm::all_of(convs, isFit) || !llvm::all_of(products, isFit) ||
        !llvm::all_of(attentions, isFit) || !llvm::all_of(shuffles, isFit) ||
        !llvm::all_of(recurrents, isFit) || !llvm::all_of(blockLayers, isFit))
      return signalPassFailure();

    TaskSet tasks(getOperation(), "kernel");
    cpu::makePaddingExplicit(tasks, target, convs);
    for (kernel::ConvOp op : convs) {
      (cpu::isDepthwise(op) ? cpu::generateDepthwise
                            : cpu::generateConv)(tasks, target, op);
      op.erase();
    }
    for (kernel::ConvOp op : winograds)
      cpu::generateWinogradEpilogue(tasks, target, op);
    for (kernel::MatMulOp op : products) {
      cpu::generateMatMul(tasks, target, op);
      op.erase();
    }
    for (kernel::AttentionOp op : attentions) {
      cpu::generateAttention(tasks, target, op);
      op.erase();
    }
    for (kernel::BlockDenseOp op : blockLayers) {
      cpu::generateBlockDense(tasks, target, op);
      op.erase();
    }
    SmallVector<memref::CopyOp> copies;
    getOperation().walk([&](memref::CopyOp op) { copies.push_back(op); });
    for (memref::CopyOp op :
         llvm::make_filter_range(copies, cpu::copiesState)) {
      cpu::generateAppend(tasks, target, op);
      op.erase();
    }
    for (kernel::ShuffleOp op : shuffles) {
      cpu::generateShuffle(tasks, target, op);
      op.erase();
    }
    for (kernel::RecurrentOp op : recurrents) {
      cpu::generateRecurrent(tasks, target, op);
      op.erase();
    }
  }
};
} // namespace
} // namespace qopt
