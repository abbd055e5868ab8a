#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Qdq.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "passes/prepare/Passes.h.inc"

namespace {
using qnn::getTensorType;

void expandBatchNorm(qnn::BatchNormOp op) {
  OpBuilder b(op);
  Location loc = op.getLoc();
  Value epsilon = qnn::createScalar(b, loc, op.getEpsilon().convertToFloat());
  Value variance = qnn::create<qnn::AddOp>(b, loc, op.getVariance(), epsilon);
  Value factor = qnn::create<qnn::DivOp>(b, loc, op.getScale(),
                                         qnn::SqrtOp::create(b, loc, variance));
  Value shift = qnn::create<qnn::SubOp>(
      b, loc, op.getBias(),
      qnn::create<qnn::MulOp>(b, loc, op.getMean(), factor));
  auto aligned = [&](Value vector) {
    return qnn::alignWithAxis(b, loc, vector, op.getAxisAttr().getInt(),
                              op.getType().getRank());
  };
  Value scaled =
      qnn::create<qnn::MulOp>(b, loc, op.getInput(), aligned(factor));
  Value result =
      qnn::AddOp::create(b, loc, op.getType(), scaled, aligned(shift));
  qnn::moveIdentity(op, result);
  op.replaceAllUsesWith(result);
  op.erase();
}

/// The per-channel constant that the only user of `result` applies to it, or
/// null.
Value findChannelOperand(Value result, int64_t axis,
                         const ConstantValues &constants) {
  if (!result.hasOneUse())
    return nullptr;
  OpOperand &use = *result.use_begin();
  Operation *user = use.getOwner();
  bool isLhs = use.getOperandNumber() == 0;
  if (!isa<qnn::AddOp, qnn::MulOp>(user) &&
      !(isLhs && isa<qnn::SubOp, qnn::DivOp>(user)))
    return nullptr;
  Value operand = user->getOperand(isLhs ? 1 : 0);
  bool fits = constants.contains(operand) &&
              user->getResult(0).getType() == result.getType() &&
              qnn::isChannelwise(operand, result, axis);
  return fits ? operand : nullptr;
}

/// Applies `layer`'s only user to its weights and bias instead.
void absorbUser(qnn::ContractionOpInterface layer, Value operand) {
  Operation *user = *layer->user_begin();
  // The constant may be defined after the layer.
  layer->moveBefore(user);
  OpBuilder b(layer);
  Location loc = user->getLoc();
  auto applyUser = [&](Value lhs, Value rhs) {
    return b
        .create(loc, user->getName().getIdentifier(), {lhs, rhs}, lhs.getType())
        ->getResult(0);
  };
  Value vector = qnn::createReshape(b, loc, operand,
                                    getTensorType(operand).getNumElements());
  RankedTensorType weightsType = getTensorType(layer.getWeights());
  int64_t axis = layer.getAxes().weightsOutput;
  Value bias = layer.getBias();
  if (isa<qnn::MulOp, qnn::DivOp>(user)) {
    layer->setOperand(1, applyUser(layer.getWeights(),
                                   qnn::alignWithAxis(b, loc, vector, axis,
                                                      weightsType.getRank())));
  } else if (!bias) {
    auto type = weightsType.clone(weightsType.getDimSize(axis));
    bias = qnn::createConstant(b, loc, DenseElementsAttr::get(type, 0.0F));
  }
  if (bias)
    cast<qnn::BiasOpInterface>(*layer).getBiasMutable().assign(
        applyUser(bias, vector));
  qnn::moveIdentity(user->getResult(0), layer.getResult());
  user->replaceAllUsesWith(layer);
  user->erase();
}

/// Merges the per-channel arithmetic on an integer layer's sums into one
/// multiply and one add. PyTorch trains with the batch norm's factors in the
/// weights, and so exports a divide by them, and then the batch norm.
void mergeChannelOps(qnn::DequantizeOp real, const ConstantValues &constants) {
  auto layer = real.getInput().getDefiningOp<qnn::ContractionOpInterface>();
  if (!layer)
    return;
  SmallVector<std::pair<Operation *, Value>> chain;
  Value last = real;
  while (Value operand =
             findChannelOperand(last, layer.getAxes().result, constants)) {
    chain.emplace_back(*last.user_begin(), operand);
    last = chain.back().first->getResult(0);
  }
  if (chain.size() <= 2)
    return;

  OpBuilder b(last.getDefiningOp());
  Location loc = last.getLoc();
  Value factor = qnn::createScalar(b, loc, 1);
  Value shift = qnn::createScalar(b, loc, 0);
  for (auto link : chain) {
    Operation *op = link.first;
    auto apply = [&](Value lhs) {
      Operation *copy = b.create(loc, op->getName().getIdentifier(),
                                 {lhs, link.second}, lhs.getType());
      // Both broadcast over the layer's result, and so over each other.
      (void)qnn::updateShape(copy);
      return copy->getResult(0);
    };
    shift = apply(shift);
    if (isa<qnn::MulOp, qnn::DivOp>(op))
      factor = apply(factor);
  }
  Value scaled = qnn::MulOp::create(b, loc, real.getType(), real, factor);
  Value result = qnn::AddOp::create(b, loc, real.getType(), scaled, shift);
  qnn::moveIdentity(last, result);
  last.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(llvm::make_first_range(chain)))
    op->erase();
}

struct FoldBatchNormPass final
    : impl::FoldBatchNormPassBase<FoldBatchNormPass> {
  void runOnOperation() override {
    ConstantValues constants(getOperation());
    auto hasConstantParameters = [&](Operation *op) {
      return !constants.contains(op->getOperand(0)) &&
             llvm::all_of(op->getOperands().drop_front(), [&](Value value) {
               return constants.contains(value);
             });
    };
    getOperation().walk([&](qnn::BatchNormOp op) {
      if (hasConstantParameters(op))
        expandBatchNorm(op);
    });

    constants = ConstantValues(getOperation());
    SmallVector<qnn::ContractionOpInterface> layers;
    SmallVector<qnn::DequantizeOp> reals;
    getOperation().walk([&](func::FuncOp function) {
      bool keepsScales = cameWithScales(function);
      function.walk([&](qnn::BiasOpInterface op) {
        auto layer = cast<qnn::ContractionOpInterface>(*op);
        if (!qnn::isQuantized(layer.getResult().getType()) &&
            hasConstantParameters(op) &&
            !(keepsScales && findDequantizedParams(layer.getWeights())))
          layers.push_back(layer);
      });
      function.walk([&](qnn::DequantizeOp op) { reals.push_back(op); });
    });
    for (qnn::ContractionOpInterface layer : layers)
      while (Value operand = findChannelOperand(
                 layer.getResult(), layer.getAxes().result, constants))
        absorbUser(layer, operand);
    for (qnn::DequantizeOp real : reals)
      mergeChannelOps(real, constants);
  }
};
} // namespace
} // namespace qopt
