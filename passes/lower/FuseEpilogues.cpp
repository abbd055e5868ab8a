#include "dialects/qnn/Elements.h"
#include "passes/lower/Activations.h"
#include "passes/lower/ElementwiseChain.h"
#include "passes/lower/ExpandPostOps.h"
#include "passes/lower/MatchPostOps.h"
#include "passes/lower/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSEEPILOGUESPASS
#include "passes/lower/Passes.h.inc"

namespace {
using namespace lower;
using kernel::LayerOpInterface;
using qnn::getTensorType;

/// The chain up to `end` as scalar code on its own, to be looked at.
struct Sketch {
  Sketch(const ElementwiseChain &chain, Value source, Value end) {
    Builder b(end.getLoc(), end.getContext());
    b.setInsertionPointToEnd(&body);
    auto read = [&](Value tensor) {
      return body.addArgument(getElementTypeOrSelf(tensor), end.getLoc());
    };
    result = chain.buildScalar(b, end, read(source),
                               [&](Value tensor, const Sizes &) {
                                 extras.push_back(tensor);
                                 return read(tensor);
                               });
  }

  Block body;
  Value result;
  SmallVector<Value> extras;
};

size_t countBytes(Value tensor) { return kernel::getBytes(tensor).estimate(); }

/// The furthest end of `chain`, or null. But where another op can take over the
/// rest, the narrowest tensor is the one that goes through memory.
Value chooseEnd(const ElementwiseChain &chain, Value source) {
  if (chain.getEnds().empty())
    return nullptr;
  Value last = chain.getEnds().back(), narrowest = source;
  for (Value end : chain.getEnds())
    if (countBytes(end) <= countBytes(narrowest))
      narrowest = end;
  if (last.hasOneUse() && isa<linalg::GenericOp>(*last.user_begin()))
    last = narrowest;
  if (last == source)
    return nullptr;

  // An earlier layer can take over from where its own result joins.
  auto joinsWiderLayer = [&](Value end, size_t bytes) {
    return llvm::any_of(Sketch(chain, source, end).extras, [&](Value extra) {
      auto layer = extra.getDefiningOp<LayerOpInterface>();
      return layer && extra.hasOneUse() && countBytes(extra) > bytes;
    });
  };
  for (Value end : chain.getEnds()) {
    if (end == last)
      break;
    if (joinsWiderLayer(last, countBytes(end)) && !joinsWiderLayer(end, 0))
      return end;
  }
  return last;
}

/// Makes `op`, which now computes `end`, take the place of that. It writes to
/// `residual`, or else to a new tensor.
void takePlaceOf(LayerOpInterface op, Value end, Value residual = nullptr) {
  Operation *last = end.getDefiningOp(),
            *oldInit = op.getInit().getDefiningOp();
  Value result = op->getResult(0);
  RankedTensorType type =
      getTensorType(result).clone(getElementTypeOrSelf(end));
  op->moveAfter(last);
  Builder b(op.getLoc(), op);
  Sizes shape = getSizes(result);
  op.getInitMutable().assign(residual
                                 ? buildReshape(b, residual, shape)
                                 : buildEmpty(b, shape, type.getElementType()));
  result.setType(type);
  b.setInsertionPointAfter(op);
  end.replaceAllUsesWith(buildReshape(b, result, getSizes(end)));
  eraseWithProducers(last);
  if (oldInit)
    eraseWithProducers(oldInit);
}

/// Whether `use` is the last of `tensor` and of its views.
bool isLastUse(Value tensor, OpOperand &use) {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &other) {
    Operation *user = other.getOwner();
    if (isReshape(user) || isa<tensor::ExtractSliceOp>(user))
      return isLastUse(user->getResult(0), use);
    return &other == &use || (user->getBlock() == use.getOwner()->getBlock() &&
                              user->isBeforeInBlock(use.getOwner()));
  });
}

/// Results that overwrite a residual are stored to cache lines that were just
/// read.
void overwriteResidual(LayerOpInterface op) {
  for (auto [index, extra] : llvm::enumerate(op.getExtrasMutable())) {
    Value residual = extra.get(), root = skipReshapes(residual);
    if (residual.getType() != op.getInit().getType() ||
        !root.getDefiningOp<DestinationStyleOpInterface>() ||
        !isLastUse(root, extra))
      continue;
    Block &body = op.getEpilogue().front();
    body.getArgument(index + 1).replaceAllUsesWith(op.getOldResult());
    body.eraseArgument(index + 1);
    op.getExtrasMutable().erase(index);
    Operation *empty = op.getInit().getDefiningOp();
    op.getInitMutable().assign(residual);
    return empty->erase();
  }
}

void fuseIntoRegion(LayerOpInterface op, const ElementwiseChain &chain,
                    Value end) {
  Block &body = op.getEpilogue().front();
  if (!op.getOldResult().use_empty())
    op.getOldResult().replaceAllUsesWith(addExtra(op, op.getInit()));
  Builder inside(op.getLoc(), body.getTerminator());
  Builder outside(op.getLoc(), end.getDefiningOp());
  Value result = chain.buildScalar(
      inside, end, op.getYielded(), [&](Value tensor, const Sizes &shape) {
        if (getSizes(skipReshapes(tensor)) == shape)
          tensor = skipReshapes(tensor);
        return addExtra(op, buildReshape(outside, tensor, shape));
      });
  body.getTerminator()->setOperand(0, result);
  op.getOldResult().setType(result.getType());
  takePlaceOf(op, end);
  overwriteResidual(op);
}

/// Sets the post-ops that compute `y` from `x`, if there are any.
bool translateToPostOps(kernel::ConvOp op, BlockArgument x, Value y) {
  auto quantize = y.getDefiningOp<kernel::QuantizeOp>();
  std::optional<ActivationMatch> activation =
      matchActivation(x, quantize ? quantize.getInput() : y);
  if (!activation)
    return false;
  auto real = [](double value) { return APFloat(static_cast<float>(value)); };
  if (quantize) {
    std::optional<double> scale = getScalarConstant(quantize.getScale());
    std::optional<double> zeroPoint =
        getScalarConstant(quantize.getZeroPoint());
    // oneDNN has no fast kernel from floats to bytes.
    if (!scale || !zeroPoint || !y.getType().isInteger(8) ||
        op.getWeights().getElementType().isF32() ||
        !real(1 / *scale).isNormal())
      return false;
    op.setActivationScale(real(1 / *scale));
    op.setMin(real(static_cast<double>(quantize.getMin()) - *zeroPoint));
    op.setMax(real(static_cast<double>(quantize.getMax()) - *zeroPoint));
    op.setZeroPoint(static_cast<int32_t>(*zeroPoint));
    op.setResultUnsigned(quantize.getMin() >= 0);
  }
  op.setActivation(activation->kind);
  op.setAlpha(real(activation->alpha));
  op.setBeta(real(activation->beta));
  return true;
}

Residual convertToFloats(Builder &b, const Residual &residual) {
  Value floats =
      buildElementwise(b, getSizes(residual.tensor), b.getF32Type(),
                       residual.tensor, [&](Builder &inner, ValueRange args) {
                         return arith::SIToFPOp::create(
                             inner, inner.getF32Type(),
                             buildWidened(inner, args[0], residual.isUnsigned,
                                          buildI32(inner, residual.zeroPoint)));
                       });
  return {floats, residual.scale};
}

void fuseIntoPostOps(kernel::ConvOp op) {
  std::optional<PostOps> linear = matchLinearPostOps(op);
  if (!linear)
    return;
  std::optional<Residual> &residual = linear->residual;
  ElementwiseChain chain(linear->result);
  for (Value end : llvm::reverse(chain.getEnds())) {
    // A residual is summed in place, so it must be stored like the result.
    Type type = getElementTypeOrSelf(end);
    bool fits = !residual || getElementTypeOrSelf(residual->tensor) == type;
    Sketch sketch(chain, linear->result, end);
    if (!(fits || type.isF32()) ||
        !translateToPostOps(op, sketch.body.getArgument(0), sketch.result))
      continue;
    Builder b(op.getLoc(), end.getDefiningOp());
    if (!fits)
      residual = convertToFloats(b, *residual);
    setLinearPostOps(op, *linear);
    return takePlaceOf(op, end, residual ? residual->tensor : nullptr);
  }
}

/// Splitting and joining heads are transposes that keep each row whole, so the
/// kernel can read and write the rows where they are.
void takeTransposes(kernel::AttentionOp op) {
  auto keepsRows = [](const std::optional<qnn::Shape> &axes) {
    return axes && axes->back() + 1 == static_cast<int64_t>(axes->size());
  };
  if (op.getAxes() || !op.getEpilogue().empty() || !op.getResult())
    return;
  Builder b(op.getLoc(), op);
  SmallVector<Attribute> orders;
  for (OpOperand &operand : op->getOpOperands().take_front(3)) {
    Operation *transpose = operand.get().getDefiningOp();
    std::optional<qnn::Shape> axes = findNewAxes(transpose);
    orders.push_back(b.getDenseI64ArrayAttr(keepsRows(axes)
                                                ? invertPermutationVector(*axes)
                                                : op.getAxesOf(operand)));
    if (keepsRows(axes)) {
      operand.set(transpose->getOperand(0));
      eraseWithProducers(transpose);
    }
  }
  Value result = op.getResult();
  Operation *transpose = result.hasOneUse() ? *result.user_begin() : nullptr;
  std::optional<qnn::Shape> axes = findNewAxes(transpose);
  orders.push_back(b.getDenseI64ArrayAttr(
      keepsRows(axes) ? *axes : op.getAxesOf(op.getInitMutable())));
  op.setAxesAttr(b.getArrayAttr(orders));
  if (!keepsRows(axes))
    return;
  RankedTensorType type = getTensorType(transpose->getResult(0));
  Operation *oldInit = op.getInit().getDefiningOp();
  op.getInitMutable().assign(
      buildEmpty(b, getSizes(transpose->getResult(0)), type.getElementType()));
  result.setType(type);
  transpose->replaceAllUsesWith(op);
  eraseWithProducers(transpose);
  if (oldInit)
    eraseWithProducers(oldInit);
}

struct FuseEpiloguesPass final
    : impl::FuseEpiloguesPassBase<FuseEpiloguesPass> {
  using Base::Base;

  LogicalResult fuse(LayerOpInterface op) {
    ElementwiseChain chain(op->getResult(0));
    Value end = chooseEnd(chain, op->getResult(0));
    auto conv = dyn_cast<kernel::ConvOp>(*op);
    bool takesRegion = gpu || op.getGenerated();
    // Winograd's kernel has the post-ops that end in bytes built in.
    if (conv && conv.getWinograd())
      takesRegion = end || !getElementTypeOrSelf(op.getInit()).isInteger(8);
    if (!takesRegion && op.getEpilogue().empty()) {
      if (conv)
        fuseIntoPostOps(conv);
      return success();
    }
    if (failed(expandPostOps(op)))
      return failure();
    if (end)
      fuseIntoRegion(op, chain, end);
    return success();
  }

  void runOnOperation() override {
    SmallVector<LayerOpInterface> layers;
    getOperation().walk([&](LayerOpInterface op) {
      if (!op->use_empty())
        layers.push_back(op);
    });
    for (Operation *op : layers)
      if (auto attention = dyn_cast<kernel::AttentionOp>(op))
        takeTransposes(attention);
    // Where two layers' results meet, the later one takes the other as an
    // operand.
    for (LayerOpInterface op : llvm::reverse(layers))
      if (failed(fuse(op)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
