#include "passes/lower/ExpandPostOps.h"

#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace qopt::lower {

Value addExtra(kernel::LayerOpInterface op, Value extra) {
  op.getExtrasMutable().append(extra);
  return op.getEpilogue().front().insertArgument(
      op.getOldResult().getArgNumber(), getElementTypeOrSelf(extra),
      op.getLoc());
}

namespace {
class PostOpExpander {
public:
  PostOpExpander(Builder &b, kernel::ConvOp op)
      : b(b), op(op), type(op.getInit().getType().getElementType()),
        scales(*op.getScales()),
        zeroPoint(static_cast<float>(op.getZeroPoint())),
        sumScale(getOr(op.getSumScale(), 0)) {
    // Both zero points are part of the bias, so they cost nothing.
    for (double term : op.getBiasAttr().asArrayRef())
      bias.push_back(static_cast<float>(
          term + zeroPoint - double{sumScale} * op.getSumZeroPoint()));
  }

  Value build(Value sum, Value old) {
    bool hasBias = !llvm::all_of(bias, std::logical_not<>());
    bool hasScales =
        !llvm::all_of(scales, [](float scale) { return scale == 1; });
    if (!hasScales && staysInteger(sum))
      return hasBias
                 ? arith::AddIOp::create(
                       b, sum,
                       addChannels<int32_t>(llvm::to_vector_of<int32_t>(bias)))
                 : sum;

    Value y = toReal(sum, /*isUnsigned=*/false);
    if (hasScales) {
      Value scale = addChannels(scales);
      y = math::FmaOp::create(b, y, scale, addChannels<float>(bias));
    } else if (hasBias) {
      y = arith::AddFOp::create(b, y, addChannels<float>(bias));
    }
    if (op.getSumScale()) {
      Value residual = toReal(old, op.getSumUnsigned());
      y = math::FmaOp::create(b, residual, real(sumScale), y);
    }
    float min = getOr(op.getMin(), -INFINITY) + zeroPoint;
    float max = getOr(op.getMax(), INFINITY) + zeroPoint;
    if (!type.isF32())
      return round(y, min, max);
    return limit(limit(y, arith::CmpFPredicate::UGE, min),
                 arith::CmpFPredicate::ULE, max);
  }

private:
  static float getOr(std::optional<APFloat> value, float otherwise) {
    return value ? value->convertToFloat() : otherwise;
  }

  Value real(float value) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  }

  Value toReal(Value x, bool isUnsigned) {
    if (x.getType().isF32())
      return x;
    return arith::SIToFPOp::create(b, b.getF32Type(),
                                   buildWidened(b, x, isUnsigned));
  }

  /// Whether no float is needed, which keeps large sums exact.
  bool staysInteger(Value sum) {
    return type.isInteger(32) && sum.getType() == type && !op.getSumScale() &&
           !op.getMin() && !op.getMax() && llvm::all_of(bias, [](float term) {
             return term == std::rint(term) && std::abs(term) < 0x1p31F;
           });
  }

  /// An operand with one value for each channel.
  template <typename T>
  Value addChannels(ArrayRef<T> values) {
    qnn::Shape shape(op.getInit().getType().getRank(), 1);
    shape.back() = static_cast<int64_t>(values.size());
    Builder outside(op.getLoc(), op);
    Value table = buildTable(outside, values, shape);
    if (op.hasPureTensorSemantics())
      return addExtra(op, table);
    auto constant = table.getDefiningOp<arith::ConstantOp>();
    auto buffer = MemRefType::get(shape, getElementTypeOrSelf(table));
    Builder detached(op.getLoc(), op.getContext());
    StringAttr name =
        SymbolTable(op->getParentOfType<ModuleOp>())
            .insert(memref::GlobalOp::create(
                detached, "channels", b.getStringAttr("private"), buffer,
                constant.getValue(), /*constant=*/true, /*alignment=*/nullptr));
    Value global = memref::GetGlobalOp::create(outside, buffer, name);
    constant.erase();
    return addExtra(op, global);
  }

  /// A compare and a select are one instruction on x86. NaN stays.
  Value limit(Value y, arith::CmpFPredicate isInside, float bound) {
    if (std::isinf(bound))
      return y;
    Value constant = real(bound);
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, isInside, y, constant), y, constant);
  }

  /// Whether sums of bytes keep all results within 2^30.
  bool cannotOverflow() {
    if (!op.getWeights().getElementType().isInteger(8) || !type.isInteger(8))
      return false;
    auto depth = static_cast<double>(ShapedType::getNumElements(
        op.getWeights().getShapedType().getShape().drop_front()));
    return llvm::all_of(llvm::zip(scales, bias), [&](auto channel) {
      auto [scale, term] = channel;
      return std::abs(scale) * 0x1p15 * depth + std::abs(term) +
                 std::abs(sumScale) * 0x1p8 <=
             0x1p30;
    });
  }

  /// Rounding keeps the order, so the bounds can be rounded too.
  Value round(Value y, float min, float max) {
    double lowest = !type.isInteger(8)       ? INT32_MIN
                    : op.getResultUnsigned() ? 0
                                             : INT8_MIN;
    double highest = type.isInteger(8) ? lowest + UINT8_MAX : INT32_MAX;
    auto fit = [&](double bound) {
      return static_cast<int64_t>(
          std::clamp(std::rint(bound), lowest, highest));
    };
    Value one = real(1);
    return kernel::QuantizeOp::create(b, type, y, one, buildI32(b, 0), fit(min),
                                      fit(max), cannotOverflow());
  }

  Builder &b;
  kernel::ConvOp op;
  Type type;
  ArrayRef<float> scales;
  SmallVector<float> bias;
  float zeroPoint, sumScale;
};
} // namespace

LogicalResult expandPostOps(kernel::LayerOpInterface op) {
  if (!op.getEpilogue().empty())
    return success();
  auto conv = dyn_cast<kernel::ConvOp>(*op);
  if (conv && (conv.getActivation() || conv.getFinish()))
    return op.emitOpError(
        "was prepared for the CPU's runtime, and cannot be generated");
  Builder b(op.getLoc(), op.getContext());
  Block *body =
      b.createBlock(&op.getEpilogue(), {},
                    {op.getSumType(), getElementTypeOrSelf(op.getInit())},
                    {op.getLoc(), op.getLoc()});
  Value result = body->getArgument(0);
  if (conv) {
    result = PostOpExpander(b, conv).build(result, op.getOldResult());
    kernel::ConvOp::Properties &postOps = conv.getProperties();
    postOps.scales = postOps.bias = nullptr;
    postOps.sum_scale = postOps.min = postOps.max = nullptr;
    postOps.sum_unsigned = postOps.result_unsigned = nullptr;
    conv.setSumZeroPoint(0);
    conv.setZeroPoint(0);
  }
  kernel::YieldOp::create(b, result);
  return success();
}

} // namespace qopt::lower
