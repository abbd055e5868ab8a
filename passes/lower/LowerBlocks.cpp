// Packs weights in blocks for their kernel. An embedding reads the same tables,
// so tied weights are in memory once.

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Blocks.h"
#include "passes/lower/Indices.h"
#include "passes/lower/Lowering.h"
#include "passes/lower/OwnLoops.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt::lower {
namespace {
constexpr int64_t kPanelRows = kernel::BlockDenseOp::kPanelRows,
                  kStepBytes = kernel::BlockDenseOp::kStepBytes;

ElementsAttr packBlockValues(const qnn::BlockWeights &weights) {
  qnn::ElementsView<uint8_t> stored(weights.values);
  int64_t panels = llvm::divideCeilSigned(weights.rows, kPanelRows);
  int64_t steps = weights.getRowBytes() / kStepBytes;
  std::vector<uint8_t> packed(panels * steps * kPanelRows * kStepBytes);
  for (int64_t row : llvm::seq(weights.rows)) {
    for (int64_t step : llvm::seq(steps)) {
      int64_t from = (row * steps + step) * kStepBytes;
      uint8_t *to = &packed[((row / kPanelRows * steps + step) * kPanelRows +
                             row % kPanelRows) *
                            kStepBytes];
      auto getHalf = [&](int64_t i) {
        return stored[from + i / 2] >> i % 2 * 4 & 15;
      };
      for (int64_t i = 0; i < kStepBytes; ++i)
        to[i] = weights.bits == 8 ? stored[from + i]
                                  : getHalf(i) | getHalf(i + kStepBytes) << 4;
    }
  }
  return qnn::makeElements(
      RankedTensorType::get({panels, steps, kPanelRows, kStepBytes},
                            IntegerType::get(weights.values.getContext(), 8)),
      packed);
}

template <typename T>
ElementsAttr packBlockTable(ElementsAttr table) {
  qnn::ElementsView<T> stored(table);
  int64_t rows = table.getShapedType().getDimSize(0),
          blocks = table.getShapedType().getDimSize(1);
  int64_t panels = llvm::divideCeilSigned(rows, kPanelRows);
  std::vector<T> packed(panels * blocks * kPanelRows);
  for (int64_t row : llvm::seq(rows))
    for (int64_t block : llvm::seq(blocks))
      packed[(row / kPanelRows * blocks + block) * kPanelRows +
             row % kPanelRows] = stored[row * blocks + block];
  Type element = std::is_same_v<T, float>
                     ? table.getElementType()
                     : IntegerType::get(table.getContext(), 8 * sizeof(T));
  return qnn::makeElements(
      RankedTensorType::get({panels, blocks, kPanelRows}, element), packed);
}

struct PackedBlocks : qnn::BlockFormat {
  Value values, scales, zeroPoints;
};

Value lowerBlockDense(Builder &b, Operation *op, Value input,
                      const PackedBlocks &weights) {
  Sizes shape = getSizes(op->getResult(0));
  Size rows = multiplyAll(shape.view().drop_back());
  Value init = buildEmpty(b, {rows, weights.rows}, b.getF32Type());
  auto kernel = kernel::BlockDenseOp::create(
      b, init.getType(), buildReshape(b, input, {rows, weights.columns}),
      weights.values, weights.scales, weights.zeroPoints, ValueRange(), init,
      weights.bits, weights.blockSize);
  return buildReshape(b, kernel.getResult(), shape);
}

Value buildWeight(Builder &b, const PackedBlocks &weights, Number row,
                  Number column) {
  Type i32 = b.getI32Type();
  auto read = [&](Value table, Number along, ValueRange rest = {}) -> Value {
    SmallVector<Value> place = {(row / kPanelRows).value, along.value,
                                (row % kPanelRows).value};
    llvm::append_range(place, rest);
    return tensor::ExtractOp::create(b, table, place);
  };
  auto widen = [&](Value stored) {
    return Number{&b, arith::ExtUIOp::create(b, i32, stored)};
  };
  Number block = column / static_cast<double>(weights.blockSize);
  Number level =
      widen(read(weights.values, column / (weights.bits == 4 ? 8 : 4),
                 (column % kStepBytes).value));
  if (weights.bits == 4)
    level = (level % 16).where(column % 8 < kStepBytes, level / 16);
  level = weights.zeroPoints ? level - widen(read(weights.zeroPoints, block))
                             : level - weights.getMiddle();
  Value scale = read(weights.scales, block);
  if (!scale.getType().isF32())
    scale = arith::BitcastOp::create(
        b, b.getF32Type(), widen(scale).combine<arith::ShLIOp>(16).value);
  return arith::MulFOp::create(
      b, scale, arith::SIToFPOp::create(b, b.getF32Type(), level.value));
}

Value lowerBlockGather(Builder &b, Operation *op, Value indices,
                       const PackedBlocks &weights) {
  checkIndices(b, op, indices, weights.rows);
  Sizes shape = getSizes(op->getResult(0));
  auto rank = static_cast<int64_t>(shape.size());
  AffineMap all = b.getMultiDimIdentityMap(rank);
  return buildGeneric(
      b, indices, buildEmpty(b, shape, b.getF32Type()),
      {all.dropResult(rank - 1), all}, [&](Builder &inner, ValueRange args) {
        Number row{&inner, resolveWithin(inner, args[0], weights.rows)};
        return buildWeight(inner, weights, row,
                           {&inner, buildPosition(inner, rank).back()});
      });
}

class LowerBlocks final : public ConversionPattern {
public:
  LowerBlocks(const TypeConverter &converter, MLIRContext *context)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), 1, context) {}

  using ConversionPattern::matchAndRewrite;
  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                  ConversionPatternRewriter &rewriter) const override {
    std::optional<qnn::BlockWeights> weights = qnn::BlockWeights::of(op);
    if (!weights)
      return failure();
    Builder b(op->getLoc(), rewriter);
    Value result = op->getResult(0);
    auto lower =
        isa<qnn::BlockDenseOp>(op) ? lowerBlockDense : lowerBlockGather;
    rewriter.replaceOp(op, kernel::isEmpty(result)
                               ? buildEmpty(b, getSizes(result), b.getF32Type())
                               : lower(b, op, operands[0], pack(b, *weights)));
    return success();
  }

private:
  PackedBlocks pack(Builder &b, const qnn::BlockWeights &weights) const {
    auto build = [&](ElementsAttr table) {
      return arith::ConstantOp::create(b, cast<TypedAttr>(table)).getResult();
    };
    auto &[values, scales, zeroPoints] = tables[{
        weights.values, weights.scales, weights.zeroPoints, weights.bits}];
    if (!values) {
      values = packBlockValues(weights);
      scales = weights.scales.getElementType().isF32()
                   ? packBlockTable<float>(weights.scales)
                   : packBlockTable<uint16_t>(weights.scales);
      if (weights.zeroPoints)
        zeroPoints = packBlockTable<uint8_t>(weights.zeroPoints);
    }
    return {weights, build(values), build(scales),
            zeroPoints ? build(zeroPoints) : nullptr};
  }

  mutable DenseMap<std::tuple<Attribute, Attribute, Attribute, int64_t>,
                   std::array<ElementsAttr, 3>>
      tables;
};
} // namespace

void populateBlockPatterns(const TypeConverter &converter,
                           RewritePatternSet &patterns) {
  patterns.add<LowerBlocks>(converter, patterns.getContext());
}

} // namespace qopt::lower
