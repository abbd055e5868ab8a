#include "dialects/qnn/Blocks.h"

#include "dialects/qnn/Builders.h"

using namespace mlir;

namespace qopt::qnn {

bool BlockFormat::isValid() const {
  return (bits == 4 || bits == 8) && rows > 0 && columns > 0 &&
         columns <= INT32_MAX &&
         llvm::is_contained({16, 32, 64, 128, 256}, blockSize);
}

template <typename Op>
static std::optional<BlockWeights> readWeights(Op op) {
  BlockWeights weights{
      {op.getValues().getType().getDimSize(0), op.getColumnsAttr().getInt(),
       op.getBitsAttr().getInt(), op.getBlockSizeAttr().getInt()},
      getConstant(op.getValues()),
      getConstant(op.getScales()),
      op.getZeroPoints() ? getConstant(op.getZeroPoints()) : nullptr};
  if (!llvm::all_of(op->getOperands().drop_front(), getConstant))
    return std::nullopt;
  return weights;
}

std::optional<BlockWeights> BlockWeights::of(Operation *op) {
  if (auto dense = dyn_cast<BlockDenseOp>(op))
    return readWeights(dense);
  auto gather = dyn_cast<BlockGatherOp>(op);
  return gather ? readWeights(gather) : std::nullopt;
}

bool BlockWeights::isConsistent() const {
  auto has = [&](ElementsAttr matrix, int64_t width, bool isReal) {
    return matrix && matrix.getShapedType().getShape().equals({rows, width}) &&
           (matrix.getElementType().isUnsignedInteger(isReal ? 16 : 8) ||
            (isReal && matrix.getElementType().isF32()));
  };
  return isValid() && has(values, getRowBytes(), false) &&
         has(scales, countBlocks(), true) &&
         (!zeroPoints || has(zeroPoints, countBlocks(), false));
}

template <typename Op>
static Value createBlockOp(OpBuilder &b, Location loc, Value input,
                           const BlockWeights &weights) {
  Value values = createConstant(b, loc, weights.values);
  Value scales = createConstant(b, loc, weights.scales);
  return createWithElementType<Op>(
      b, loc, b.getF32Type(), input, values, scales,
      weights.zeroPoints ? createConstant(b, loc, weights.zeroPoints) : nullptr,
      weights.bits, weights.blockSize, weights.columns);
}

Value BlockWeights::createDense(OpBuilder &b, Location loc, Value input) const {
  return createBlockOp<BlockDenseOp>(b, loc, input, *this);
}

Value BlockWeights::createGather(OpBuilder &b, Location loc,
                                 Value indices) const {
  return createBlockOp<BlockGatherOp>(b, loc, indices, *this);
}

BlockMatrix::BlockMatrix(const BlockFormat &format)
    : BlockFormat(format),
      values(rows * getRowBytes(), bits == 4 ? 0x88 : 0x80),
      zeroPoints(rows * countBlocks(), getMiddle()), scales(zeroPoints.size()) {
}

template <typename T>
static void copyElements(ElementsAttr from, std::vector<T> &to) {
  ElementsView<T> view(from);
  for (size_t i = 0; i < to.size(); ++i)
    to[i] = view[static_cast<int64_t>(i)];
}

BlockMatrix::BlockMatrix(const BlockWeights &weights)
    : BlockMatrix(static_cast<const BlockFormat &>(weights)) {
  copyElements(weights.values, values);
  if (weights.zeroPoints)
    copyElements(weights.zeroPoints, zeroPoints);
  if (weights.scales.getElementType().isF32()) {
    copyElements(weights.scales, scales);
    return;
  }
  ElementsView<uint16_t> halves(weights.scales);
  for (auto [i, scale] : llvm::enumerate(scales))
    scale =
        llvm::bit_cast<float>(uint32_t{halves[static_cast<int64_t>(i)]} << 16);
}

float BlockMatrix::getReal(int64_t row, int64_t column) const {
  int64_t block = row * countBlocks() + column / blockSize;
  return scales[block] *
         static_cast<float>(getLevel(row, column) - zeroPoints[block]);
}

BlockWeights BlockMatrix::store(MLIRContext *context) const {
  Builder b(context);
  auto bytes = RankedTensorType::get({rows, countBlocks()},
                                     b.getIntegerType(8, /*isSigned=*/false));
  std::vector<uint16_t> halves;
  bool areShort = true;
  for (float scale : scales) {
    halves.push_back(llvm::bit_cast<uint32_t>(scale) >> 16);
    areShort &= llvm::bit_cast<uint32_t>(scale) << 16 == 0;
  }
  bool isCentred = llvm::all_of(
      zeroPoints, [&](uint8_t point) { return point == getMiddle(); });
  return {*this, makeElements(bytes.clone({rows, rowBytes}), values),
          areShort ? makeElements(
                         bytes.clone(b.getIntegerType(16, /*isSigned=*/false)),
                         halves)
                   : makeElements(bytes.clone(b.getF32Type()), scales),
          isCentred ? nullptr : makeElements(bytes, zeroPoints)};
}

static LogicalResult verifyBlocks(Operation *op) {
  std::optional<BlockWeights> weights = BlockWeights::of(op);
  if (!weights || !weights->isConsistent())
    return op->emitOpError("needs constant weights that fit its bits, block "
                           "size and columns");
  return success();
}

LogicalResult BlockDenseOp::verify() { return verifyBlocks(*this); }
LogicalResult BlockGatherOp::verify() { return verifyBlocks(*this); }

FailureOr<Shape> BlockDenseOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  int64_t columns = getColumnsAttr().getInt();
  if (shape.empty() ||
      (shape.back() != columns && !ShapedType::isDynamic(shape.back())))
    return emitOpError() << "needs rows of " << columns << ", not "
                         << formatShape(shape);
  shape.back() = getValues().getType().getDimSize(0);
  return shape;
}

FailureOr<Shape> BlockGatherOp::inferShape() {
  Shape shape(getInput().getType().getShape());
  shape.push_back(getColumnsAttr().getInt());
  return shape;
}

} // namespace qopt::qnn
