#include "passes/lower/MatchPostOps.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnInterfaces.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::lower {

using qnn::getTensorType;

std::optional<double> getScalarConstant(Value value, bool isUnsigned) {
  if (!value || isa<ShapedType>(value.getType()))
    return std::nullopt;
  APInt integer;
  if (matchPattern(value, m_ConstantInt(&integer)))
    return integer.roundToDouble(!isUnsigned);
  FloatAttr real;
  if (matchPattern(value, m_Constant(&real)))
    return real.getValueAsDouble();
  return std::nullopt;
}

namespace {

/// Whether `generic` reads element i of `operand` for element i of its result.
bool readsInPlace(linalg::GenericOp generic, OpOperand *operand) {
  return generic.getNumResults() == 1 && generic.isAllParallelLoops() &&
         generic.getIndexingMapsArray().back().isIdentity() &&
         generic.getMatchingIndexingMap(operand).isIdentity() &&
         generic.isDpsInput(operand);
}

/// The operand that `scalar`, a value in a generic's body, is an element of.
OpOperand *getSourceOperand(linalg::GenericOp generic, Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  if (!argument || argument.getOwner() != generic.getBody())
    return nullptr;
  return generic.getMatchingOpOperand(argument);
}

/// Sees through the change of scale that brings a residual to the sum's.
Residual matchResidual(Value tensor) {
  Residual plain{tensor};
  auto generic = tensor.getDefiningOp<linalg::GenericOp>();
  if (!generic || generic.getNumResults() != 1)
    return plain;
  auto describe = [&](auto op, Value zeroPoint, Value factor) {
    OpOperand *source = getSourceOperand(generic, op.getInput());
    std::optional<double> zero = getScalarConstant(zeroPoint);
    std::optional<double> scale = getScalarConstant(factor);
    if (!source || !readsInPlace(generic, source) || !zero || !scale)
      return plain;
    return Residual{source->get(), *scale, static_cast<int64_t>(*zero),
                    op.getIsUnsigned()};
  };
  Value yielded = generic.getBody()->getTerminator()->getOperand(0);
  if (auto op = yielded.getDefiningOp<kernel::DequantizeOp>())
    return describe(op, op.getZeroPoint(), op.getScale());
  auto op = yielded.getDefiningOp<kernel::RequantizeOp>();
  if (op && op.getMin() == INT32_MIN && op.getMax() == INT32_MAX &&
      matchPattern(op.getZeroPoint(), m_Zero()))
    return describe(op, op.getInputZeroPoint(), op.getMultiplier());
  return plain;
}

/// Extends the post-ops by the ops in the body of one generic.
class BodyMatcher {
public:
  BodyMatcher(PostOps &postOps, linalg::GenericOp generic)
      : postOps(postOps), generic(generic) {}

  bool match(OpOperand &use) {
    if (!readsInPlace(generic, &use) ||
        getTensorType(use.get()).getShape().back() != getNumChannels())
      return false;
    current = generic.getMatchingBlockArgument(&use);
    for (Operation &op : generic.getBody()->without_terminator()) {
      if (op.hasTrait<OpTrait::ConstantLike>())
        continue;
      if (!llvm::is_contained(op.getOperands(), current) || !absorb(&op))
        return false;
      current = op.getResult(0);
    }
    return generic.getBody()->getTerminator()->getOperand(0) == current;
  }

private:
  using Vector = SmallVector<double>;

  int64_t getNumChannels() const {
    return static_cast<int64_t>(postOps.scales.size());
  }
  bool isClamped() const {
    return std::isfinite(postOps.min) || std::isfinite(postOps.max);
  }
  /// Rounding to 8 bits is the last thing that a kernel does.
  bool isRounded() const { return current.getType().isInteger(8); }
  Value getOther(Operation *op) const {
    return op->getOperand(op->getOperand(0) == current ? 1 : 0);
  }

  bool absorb(Operation *op) {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case<arith::AddFOp, arith::AddIOp>(
            [&](Operation *) { return add(getOther(op)); })
        .Case<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(
            [&](Operation *) {
              return clamp(getOther(op), isa<arith::MaxUIOp>(op),
                           /*below=*/true);
            })
        .Case<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
            [&](Operation *) {
              return clamp(getOther(op), isa<arith::MinUIOp>(op),
                           /*below=*/false);
            })
        .Case([&](arith::MulFOp) {
          return multiply(getChannelValues(getOther(op)));
        })
        .Case([&](kernel::QuantizeOp quantize) {
          std::optional<Vector> factors = getChannelValues(quantize.getScale());
          if (factors)
            for (double &factor : *factors)
              factor = 1 / factor;
          return multiply(factors) && round(quantize);
        })
        .Case([&](kernel::DequantizeOp dequantize) {
          return matchPattern(dequantize.getZeroPoint(), m_Zero()) &&
                 multiply(getChannelValues(dequantize.getScale()));
        })
        .Case([&](kernel::RequantizeOp requantize) {
          return matchPattern(requantize.getInputZeroPoint(), m_Zero()) &&
                 multiply(getChannelValues(requantize.getMultiplier())) &&
                 round(requantize);
        })
        .Default(false);
  }

  /// The values of a scalar or per-channel constant.
  std::optional<Vector> getChannelValues(Value scalar) {
    if (std::optional<double> value = getScalarConstant(scalar))
      return Vector(getNumChannels(), *value);
    OpOperand *source = getSourceOperand(generic, scalar);
    if (!source || !generic.isDpsInput(source))
      return std::nullopt;
    ElementsAttr elements = qnn::getConstant(skipReshapes(source->get()));
    if (!elements)
      return std::nullopt;
    AffineMap map = generic.getMatchingIndexingMap(source);
    bool perChannel =
        elements.getNumElements() == getNumChannels() &&
        map.getNumResults() > 0 &&
        map.getResults().back() ==
            getAffineDimExpr(map.getNumDims() - 1, map.getContext());
    if (!perChannel && elements.getNumElements() != 1)
      return std::nullopt;
    Vector values;
    for (int64_t channel : llvm::seq(getNumChannels()))
      values.push_back(scalar.getType().isF32()
                           ? double{qnn::ElementsView<float>(elements)[channel]}
                           : qnn::ElementsView<int32_t>(elements)[channel]);
    return values;
  }

  bool add(Value addend) {
    if (isRounded() || isClamped() || addend == current)
      return false;
    if (std::optional<Vector> values = getChannelValues(addend)) {
      for (auto [bias, value] : llvm::zip(postOps.bias, *values))
        bias += value;
      return true;
    }
    OpOperand *source = getSourceOperand(generic, addend);
    if (postOps.residual || !source || !readsInPlace(generic, source))
      return false;
    postOps.residual = matchResidual(source->get());
    return true;
  }

  bool multiply(const std::optional<Vector> &values) {
    if (isRounded() || !postOps.canScale || !values ||
        llvm::any_of(*values, [&](double value) {
          return !std::isfinite(value) || (isClamped() && value <= 0);
        }))
      return false;
    if (!llvm::all_equal(*values)) {
      // A bound of 0, as a relu has, is the same on every scale.
      auto scales = [](double bound) {
        return std::isfinite(bound) && bound != 0;
      };
      if (postOps.residual || scales(postOps.min) || scales(postOps.max))
        return false;
    }
    for (auto [scale, bias, value] :
         llvm::zip(postOps.scales, postOps.bias, *values)) {
      scale *= value;
      bias *= value;
    }
    if (isClamped()) {
      postOps.min *= values->front();
      postOps.max *= values->front();
    }
    if (postOps.residual)
      postOps.residual->scale *= values->front();
    return true;
  }

  void clampBelow(double bound) {
    postOps.min = std::max(postOps.min, bound);
    postOps.max = std::max(postOps.max, bound);
  }
  void clampAbove(double bound) {
    postOps.min = std::min(postOps.min, bound);
    postOps.max = std::min(postOps.max, bound);
  }

  bool clamp(Value bound, bool isUnsigned, bool below) {
    std::optional<double> value = getScalarConstant(bound, isUnsigned);
    if (!value || isUnsigned != postOps.isUnsigned)
      return false;
    double centred = *value - static_cast<double>(postOps.zeroPoint);
    below ? clampBelow(centred) : clampAbove(centred);
    return true;
  }

  template <typename Op>
  bool round(Op op) {
    std::optional<double> zeroPoint = getScalarConstant(op.getZeroPoint());
    // A 32-bit intermediate is finer than the result, and is not rounded.
    if (op.getType().isInteger(32))
      return zeroPoint == 0.0 && op.getMin() == INT32_MIN &&
             op.getMax() == INT32_MAX;
    if (!zeroPoint || !op.getType().isInteger(8))
      return false;
    clampBelow(static_cast<double>(op.getMin()) - *zeroPoint);
    clampAbove(static_cast<double>(op.getMax()) - *zeroPoint);
    postOps.zeroPoint = static_cast<int64_t>(*zeroPoint);
    postOps.isUnsigned = op.getMin() >= 0;
    return true;
  }

  PostOps &postOps;
  linalg::GenericOp generic;
  /// The scalar that stands for the post-ops so far.
  Value current;
};

/// A residual is summed in place, so it must be stored like the result.
bool fitsKernel(const PostOps &postOps) {
  return !postOps.residual ||
         getTensorType(postOps.residual->tensor).getElementType() ==
             getTensorType(postOps.result).getElementType();
}

/// Absorbs ops for as long as it can, and gives the last state that `fits`.
PostOps extend(PostOps postOps, function_ref<bool(const PostOps &)> fits) {
  PostOps best = postOps;
  while (postOps.result.hasOneUse()) {
    OpOperand &use = *postOps.result.use_begin();
    auto generic = dyn_cast<linalg::GenericOp>(use.getOwner());
    if (generic ? generic.getNumLoops() == 0 ||
                      !BodyMatcher(postOps, generic).match(use)
                : !isReshape(use.getOwner()))
      break;
    postOps.result = use.getOwner()->getResult(0);
    if (fits(postOps))
      best = postOps;
  }
  return best;
}

} // namespace

PostOps getNoPostOps(Value accumulator, int64_t channels) {
  PostOps postOps;
  postOps.result = accumulator;
  postOps.canScale = getTensorType(accumulator).getElementType().isInteger();
  postOps.scales.assign(channels, 1);
  postOps.bias.assign(channels, 0);
  return postOps;
}

PostOps matchPostOps(Value accumulator, int64_t channels) {
  return extend(getNoPostOps(accumulator, channels), fitsKernel);
}

std::optional<PostOps> matchLinearPostOps(kernel::ConvOp op) {
  if (!op.getScales() || op.getActivation() || op.getMin() || op.getMax() ||
      op.getZeroPoint() != 0 || getElementTypeOrSelf(op.getInit()).isInteger(8))
    return std::nullopt;
  PostOps own{op.getResult(), llvm::to_vector_of<double>(*op.getScales()),
              llvm::to_vector_of<double>(op.getBiasAttr().asArrayRef()),
              std::nullopt};
  own.canScale = op.getWeights().getElementType().isInteger();
  if (std::optional<APFloat> scale = op.getSumScale())
    own.residual = {op.getInit(), scale->convertToDouble(),
                    op.getSumZeroPoint(), op.getSumUnsigned()};
  auto isLinear = [](const PostOps &postOps) {
    return getElementTypeOrSelf(postOps.result).isF32() &&
           std::isinf(postOps.min) && std::isinf(postOps.max);
  };
  PostOps all = extend(own, isLinear);
  return isLinear(all) ? std::optional(all) : std::nullopt;
}

void setLinearPostOps(kernel::ConvOp op, const PostOps &postOps) {
  op.setScales(llvm::to_vector_of<float>(postOps.scales));
  op.setBias(llvm::to_vector_of<float>(postOps.bias));
  if (const std::optional<Residual> &residual = postOps.residual) {
    op.setSumScale(APFloat(static_cast<float>(residual->scale)));
    op.setSumZeroPoint(static_cast<int32_t>(residual->zeroPoint));
    op.setSumUnsigned(residual->isUnsigned);
  }
}

} // namespace qopt::lower
