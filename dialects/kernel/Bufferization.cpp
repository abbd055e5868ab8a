// Bufferizes kernels. Libraries need contiguous buffers, so a strided view goes
// through a copy.

#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/Sizes.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;

namespace qopt::kernel {
namespace {

Value makeContiguous(OpBuilder &builder, Location loc, Value buffer,
                     bool keepContents) {
  auto type = cast<MemRefType>(buffer.getType());
  if (type.getLayout().isIdentity())
    return buffer;
  ImplicitLocOpBuilder b(loc, builder);
  Value copy = buildBuffer(b, getSizes(buffer), type.getElementType());
  if (keepContents)
    memref::CopyOp::create(builder, loc, buffer, copy);
  return copy;
}

bool hasRows(MemRefType type) {
  return type.getShape().back() == 1 ||
         type.getStridesAndOffset().first.back() == 1;
}

template <typename Op>
bool takesViews(Op op) {
  return op.getGenerated();
}
bool takesViews(ShuffleOp) { return true; }
// These two index their buffers as if they were flat.
bool takesViews(LoopsOp) { return false; }
bool takesViews(RecurrentOp) { return false; }

template <typename Op>
struct KernelModel final
    : DstBufferizableOpInterfaceExternalModel<KernelModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return !cast<Op>(op).isDpsInit(&operand) || cast<Op>(op).readsInit();
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    SmallVector<Value> buffers;
    Value destination;
    for (OpOperand &operand : op->getOpOperands()) {
      FailureOr<Value> buffer =
          getBuffer(rewriter, operand.get(), options, state);
      if (failed(buffer))
        return failure();
      bool isInit = cast<Op>(op).isDpsInit(&operand);
      if (isInit)
        destination = *buffer;
      auto type = cast<MemRefType>(buffer->getType());
      buffers.push_back(
          takesViews(cast<Op>(op)) && hasRows(type)
              ? *buffer
              : makeContiguous(rewriter, op->getLoc(), *buffer,
                               !isInit || cast<Op>(op).readsInit()));
    }
    Operation *onBuffers = Op::create(rewriter, op->getLoc(), TypeRange(),
                                      buffers, op->getAttrs());
    for (auto [from, to] : llvm::zip(op->getRegions(), onBuffers->getRegions()))
      rewriter.inlineRegionBefore(from, to, to.end());
    if (buffers.back() != destination)
      memref::CopyOp::create(rewriter, op->getLoc(), buffers.back(),
                             destination);
    replaceOpWithBufferizedValues(rewriter, op, destination);
    return success();
  }
};

template <typename Model, typename Op>
struct ReadOnlyModel : BufferizableOpInterface::ExternalModel<Model, Op> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
};

struct ReshapeModel final : ReadOnlyModel<ReshapeModel, ReshapeOp> {
  /// Not equivalent, since equal types may have other open sizes.
  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    return {{op->getResult(0), BufferRelation::Unknown}};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *, Value result,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(result.getType())));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    FailureOr<Value> buffer =
        getBuffer(rewriter, op->getOperand(0), options, state);
    if (failed(buffer))
      return failure();
    ImplicitLocOpBuilder b(op->getLoc(), rewriter);
    Value source = makeContiguous(b, op->getLoc(), *buffer, true);
    replaceOpWithBufferizedValues(
        rewriter, op, viewAs(b, source, getSizes(op->getResult(0))));
    return success();
  }
};

struct ObserveModel final : ReadOnlyModel<ObserveModel, ObserveOp> {
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto observe = cast<ObserveOp>(op);
    FailureOr<Value> buffer =
        getBuffer(rewriter, observe.getInput(), options, state);
    if (failed(buffer))
      return failure();
    rewriter.replaceOpWithNewOp<ObserveOp>(
        op, makeContiguous(rewriter, op->getLoc(), *buffer, true),
        observe.getIndex());
    return success();
  }
};

} // namespace

void registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, KernelDialect *) {
    AttentionOp::attachInterface<KernelModel<AttentionOp>>(*context);
    BlockDenseOp::attachInterface<KernelModel<BlockDenseOp>>(*context);
    ConvOp::attachInterface<KernelModel<ConvOp>>(*context);
    MatMulOp::attachInterface<KernelModel<MatMulOp>>(*context);
    LoopsOp::attachInterface<KernelModel<LoopsOp>>(*context);
    RecurrentOp::attachInterface<KernelModel<RecurrentOp>>(*context);
    ShuffleOp::attachInterface<KernelModel<ShuffleOp>>(*context);
    ReshapeOp::attachInterface<ReshapeModel>(*context);
    ObserveOp::attachInterface<ObserveModel>(*context);
  });
}

} // namespace qopt::kernel
