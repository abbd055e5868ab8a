#include "dialects/kernel/Sizes.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "dialects/qnn/OpenSizes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace qopt::kernel {

using MaybeSizes = std::optional<Sizes>;

LogicalResult SizeOp::verify() {
  return Size::parse(getFormula()) ? success()
                                   : emitOpError("has no valid formula");
}

LogicalResult ReshapeOp::verify() {
  MaybeSizes sizes = qnn::readSizes(getSizes());
  if (!sizes || !getType().getShape().equals(sizes->toShape()))
    return emitOpError(
        "needs a formula for each axis, which is a number for a static one");
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (findSizes(getInput()) == findSizes(getResult()))
    return getInput();
  auto producer = getInput().getDefiningOp<ReshapeOp>();
  if (!producer)
    return {};
  getInputMutable().assign(producer.getInput());
  return getResult();
}

/// `operands` are the dimensions, and then the symbols.
static std::optional<Size>
findAffineSize(AffineExpr expr, ArrayRef<Size> operands, unsigned numDims) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[numDims + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto lhs = findAffineSize(binary.getLHS(), operands, numDims);
  auto rhs = findAffineSize(binary.getRHS(), operands, numDims);
  if (!lhs || !rhs ||
      (expr.getKind() != AffineExprKind::Add &&
       expr.getKind() != AffineExprKind::Mul))
    return std::nullopt;
  return expr.getKind() == AffineExprKind::Add ? *lhs + *rhs : *lhs * *rhs;
}

std::optional<Size> findSize(OpFoldResult index) {
  if (std::optional<int64_t> number = getConstantIntValue(index))
    return *number;
  Operation *op = cast<Value>(index).getDefiningOp();
  if (auto size = dyn_cast_if_present<SizeOp>(op))
    return Size::parse(size.getFormula());
  if (isa_and_present<tensor::DimOp, memref::DimOp>(op)) {
    MaybeSizes sizes = findSizes(op->getOperand(0));
    std::optional<int64_t> axis = getConstantIntValue(op->getOperand(1));
    return sizes && axis ? std::optional((*sizes)[*axis]) : std::nullopt;
  }
  if (!isa_and_present<arith::AddIOp, affine::AffineApplyOp>(op))
    return std::nullopt;
  MaybeSizes operands = findSizes(getAsOpFoldResult(op->getOperands()));
  if (!operands)
    return std::nullopt;
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return findAffineSize(apply.getMap().getResult(0), *operands,
                          apply.getMap().getNumDims());
  return (*operands)[0] + (*operands)[1];
}

MaybeSizes findSizes(ArrayRef<OpFoldResult> indices) {
  Sizes sizes;
  for (OpFoldResult index : indices) {
    std::optional<Size> size = findSize(index);
    if (!size)
      return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

static MaybeSizes findPaddedSizes(tensor::PadOp pad) {
  MaybeSizes sizes = findSizes(pad.getSource());
  MaybeSizes low = findSizes(pad.getMixedLowPad()),
             high = findSizes(pad.getMixedHighPad());
  if (!sizes || !low || !high)
    return std::nullopt;
  for (auto [size, before, after] : llvm::zip(*sizes, *low, *high))
    size += before + after;
  return sizes;
}

MaybeSizes findSizes(Value shaped) {
  auto type = cast<ShapedType>(shaped.getType());
  Operation *op = shaped.getDefiningOp();
  if (type.hasStaticShape() || !op || op->getDiscardableAttr(qnn::kSizesAttr))
    return qnn::findNotedSizes(shaped);
  auto fromOperands = [&](ValueRange open) {
    return findSizes(getMixedValues(type.getShape(), open, op->getContext()));
  };
  return llvm::TypeSwitch<Operation *, MaybeSizes>(op)
      .Case(
          [](ReshapeOp reshape) { return qnn::readSizes(reshape.getSizes()); })
      .Case<tensor::EmptyOp, memref::AllocOp>(
          [&](auto made) { return fromOperands(made.getDynamicSizes()); })
      .Case([&](bufferization::AllocTensorOp made) {
        return made.getCopy() ? findSizes(made.getCopy())
                              : fromOperands(made.getDynamicSizes());
      })
      .Case([&](memref::ViewOp view) { return fromOperands(view.getSizes()); })
      .Case([&](DestinationStyleOpInterface writer) {
        return findSizes(
            writer.getTiedOpOperand(cast<OpResult>(shaped))->get());
      })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp,
            memref::ReinterpretCastOp>(
          [&](auto view) { return fromOperands(view.getSizes()); })
      .Case(findPaddedSizes)
      .Case<bufferization::ToTensorOp, bufferization::ToBufferOp,
            memref::CastOp>([&](auto) { return findSizes(op->getOperand(0)); })
      .Default(MaybeSizes());
}

bool hasSizes(Operation *op) {
  return llvm::all_of(op->getOperands(), [](Value operand) {
    return !isa<ShapedType>(operand.getType()) || findSizes(operand);
  });
}

Sizes getSizes(Value shaped) {
  MaybeSizes sizes = findSizes(shaped);
  if (!sizes)
    llvm::report_fatal_error("a dynamic dimension has lost its formula");
  return std::move(*sizes);
}

Size getBytes(Value shaped) {
  auto one = RankedTensorType::get({}, getElementTypeOrSelf(shaped));
  return getCount(shaped) * static_cast<int64_t>(qnn::getByteSize(one));
}

bool isEmpty(Value shaped) {
  return llvm::is_contained(cast<ShapedType>(shaped.getType()).getShape(), 0);
}

Sizes getLoopSizes(Operation *op) {
  auto loops = cast<linalg::LinalgOp>(op);
  if (!loops.hasDynamicShape())
    return loops.getStaticLoopRanges();
  // Two sizes may be equal without looking so. The result's comes last.
  Sizes bounds(loops.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    if (loops.isScalar(&operand))
      continue;
    AffineMap map = loops.getMatchingIndexingMap(&operand);
    for (auto [index, size] :
         llvm::zip(map.getResults(), getSizes(operand.get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        bounds[loop.getPosition()] = size;
  }
  return bounds;
}

Value buildSize(ImplicitLocOpBuilder &b, const Size &size) {
  if (size.isFixed())
    return b.create<arith::ConstantIndexOp>(size.get());
  // A generic's body is built before the generic is in a function.
  Block *block = b.getInsertionBlock();
  while (block->getParentOp() && !isa<func::FuncOp>(block->getParentOp()) &&
         block->getParentOp()->getBlock())
    block = block->getParentOp()->getBlock();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(block);
  return SizeOp::create(b, b.getIndexType(), size.str());
}

SmallVector<OpFoldResult> buildSizes(ImplicitLocOpBuilder &b,
                                     ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) -> OpFoldResult {
    if (size.isFixed())
      return b.getIndexAttr(size.get());
    return buildSize(b, size);
  });
}

SmallVector<Value> buildOpenSizes(ImplicitLocOpBuilder &b,
                                  ArrayRef<Size> sizes) {
  SmallVector<Value> open;
  for (const Size &size : sizes)
    if (!size.isFixed())
      open.push_back(buildSize(b, size));
  return open;
}

Value buildBuffer(ImplicitLocOpBuilder &b, const Sizes &shape, Type element) {
  return memref::AllocOp::create(b, MemRefType::get(shape.toShape(), element),
                                 buildOpenSizes(b, shape));
}

Value viewAs(ImplicitLocOpBuilder &b, Value buffer, const Sizes &shape) {
  SmallVector<OpFoldResult> sizes = buildSizes(b, shape);
  return memref::ReinterpretCastOp::create(
      b, MemRefType::get(shape.toShape(), getElementTypeOrSelf(buffer)), buffer,
      b.getIndexAttr(0), sizes, buildSizes(b, shape.getStrides()));
}

static LogicalResult replaceDim(Operation *op, RewriterBase &rewriter) {
  std::optional<Size> size = findSize(op->getResult(0));
  if (!size)
    return failure();
  rewriter.setInsertionPoint(op);
  ImplicitLocOpBuilder b(op->getLoc(), rewriter);
  rewriter.replaceOp(op, buildSize(b, *size));
  return success();
}

void populateDimPatterns(RewritePatternSet &patterns) {
  patterns.add(+[](tensor::DimOp op, PatternRewriter &rewriter) {
    return replaceDim(op, rewriter);
  });
}

void replaceDims(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](Operation *op) {
    if (isa<tensor::DimOp, memref::DimOp>(op))
      (void)replaceDim(op, rewriter);
  });
}

} // namespace qopt::kernel
