#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Sizes.h"
#include "dialects/qnn/OpenSizes.h"
#include "passes/codegen/Passes.h"

#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "passes/codegen/Passes.h.inc"

namespace {
MemRefType getBufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  // Upstream gives an empty axis dynamic strides, which a bare pointer lacks.
  if (llvm::is_contained(type.getShape(), 0))
    return MemRefType::get({0}, type.getElementType());
  return MemRefType::get(type.getShape(), type.getElementType());
}

LogicalResult passBuffers(func::FuncOp function) {
  auto isSizedTensor = [](Value value) {
    return isa<RankedTensorType>(value.getType()) && kernel::findSizes(value);
  };
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArguments(), isSizedTensor) ||
      !llvm::all_of(function.front().getTerminator()->getOperands(),
                    isSizedTensor))
    return emitError(function.getLoc())
           << "function '" << function.getName()
           << "' needs one block, and tensors of static shape only";

  Block &body = function.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
  SmallVector<Sizes, 0> shapes;
  for (ValueRange ports : {ValueRange(body.getArguments()),
                           ValueRange(body.getTerminator()->getOperands())})
    llvm::append_range(shapes, llvm::map_range(ports, kernel::getSizes));
  for (BlockArgument argument : body.getArguments()) {
    auto type = cast<RankedTensorType>(argument.getType());
    argument.setType(getBufferType(type));
    Operation *tensor =
        kernel::isEmpty(argument)
            ? tensor::EmptyOp::create(b, type, ValueRange()).getOperation()
            : bufferization::ToTensorOp::create(
                  b, type, argument, /*restrict=*/true, /*writable=*/false);
    argument.replaceAllUsesExcept(tensor->getResult(0), tensor);
  }

  Operation *terminator = body.getTerminator();
  b.setInsertionPoint(terminator);
  for (Value result : terminator->getOperands()) {
    MemRefType type = getBufferType(result.getType());
    Value buffer = body.addArgument(type, result.getLoc());
    if (!kernel::isEmpty(result))
      bufferization::MaterializeInDestinationOp::create(
          b, Type(), result, buffer, /*restrict=*/true, /*writable=*/true);
  }
  terminator->setOperands({});
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  for (auto [index, shape] : llvm::enumerate(shapes))
    if (!shape.areFixed())
      function.setArgAttr(index, qnn::kSizesAttr,
                          qnn::writeSizes(b.getContext(), shape));
  return success();
}

/// Whether the result of `first` turns into `last` and nothing else.
bool leadsOnlyTo(Operation *first, Value last) {
  for (Operation *op = first; op->getNumResults() == 1;
       op = *op->user_begin()) {
    if (op->getResult(0) == last)
      return true;
    if (!op->hasOneUse())
      break;
  }
  return false;
}

/// Computes values where they end up. The analysis does not see that the final
/// copy into an output overwrites it, so no shared intermediate may live there.
LogicalResult computeInPlace(RewriterBase &rewriter, func::FuncOp function) {
  bufferization::OneShotBufferizationOptions options;
  bufferization::OneShotAnalysisState state(function, options);
  if (failed(bufferization::analyzeOp(function, state)))
    return failure();
  return bufferization::eliminateEmptyTensors(
      rewriter, function, state,
      [](RewriterBase &builder, SubsetInsertionOpInterface insertion,
         tensor::EmptyOp empty, Operation *user) -> Value {
        if (isa<bufferization::MaterializeInDestinationOp>(insertion) &&
            !leadsOnlyTo(user, insertion.getSourceOperand().get()))
          return nullptr;
        return bufferization::buildSubsetExtraction(builder, insertion, empty,
                                                    user);
      });
}

struct BufferizePass final : impl::BufferizePassBase<BufferizePass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry
        .insert<bufferization::BufferizationDialect, memref::MemRefDialect>();
    arith::registerBufferizableOpInterfaceExternalModels(registry);
    bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(
        registry);
    kernel::registerBufferizationModels(registry);
    linalg::registerBufferizableOpInterfaceExternalModels(registry);
    linalg::registerSubsetOpInterfaceExternalModels(registry);
    tensor::registerBufferizableOpInterfaceExternalModels(registry);
    tensor::registerSubsetOpInterfaceExternalModels(registry);
  }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    bufferization::OneShotBufferizationOptions options;
    bufferization::BufferizationState state;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(passBuffers(function)) ||
          failed(computeInPlace(rewriter, function)) ||
          failed(bufferization::runOneShotBufferize(function, options, state)))
        return signalPassFailure();
    kernel::replaceDims(getOperation());
  }
};
} // namespace
} // namespace qopt
