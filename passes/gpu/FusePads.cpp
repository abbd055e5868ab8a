#include "passes/codegen/Int.h"
#include "passes/gpu/Passes.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSEPADSPASS
#include "passes/gpu/Passes.h.inc"

namespace {
using lower::Builder;

/// An input of a generic: `pad`, or else `slice` of it.
struct PaddedRead {
  OpOperand *operand;
  tensor::ExtractSliceOp slice;
};

bool isPlainSlice(tensor::ExtractSliceOp slice) {
  return slice && slice.getOffsets().empty() && slice.getStrides().empty() &&
         slice.getType().getRank() == slice.getSourceType().getRank();
}

/// Whether `read` is an input that no loop needs for its bound.
bool canMoveIntoBody(const PaddedRead &read) {
  auto op = dyn_cast<linalg::GenericOp>(read.operand->getOwner());
  if (!op || !op.isDpsInput(read.operand))
    return false;
  SmallVector<AffineMap> others;
  for (OpOperand &other : op->getOpOperands())
    if (op.isDpsInit(&other) || other.get().getDefiningOp<tensor::EmptyOp>())
      others.push_back(op.getMatchingIndexingMap(&other));
  return static_cast<bool>(
      inversePermutation(concatAffineMaps(others, op.getContext())));
}

Value buildPaddedElement(Builder &b, tensor::PadOp pad, PaddedRead read) {
  auto op = cast<linalg::GenericOp>(read.operand->getOwner());
  SmallVector<Value> indices = *affine::expandAffineMap(
      b, b.getLoc(), op.getMatchingIndexingMap(read.operand),
      lower::buildPosition(b, op.getNumLoops()));
  Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (auto [axis, index, size] :
       llvm::enumerate(indices, lower::getSizes(pad.getSource()))) {
    int64_t before = pad.getStaticLow()[axis];
    Int at = read.slice ? Int{&b, index} * read.slice.getStaticStrides()[axis] +
                              read.slice.getStaticOffsets()[axis]
                        : Int{&b, index};
    index = (at + -before).value;
    // An index before the start wraps around, and compares as too large.
    if (before != 0 || pad.getStaticHigh()[axis] != 0)
      isInside = b.createOrFold<arith::AndIOp>(
          Int{&b, b.createOrFold<arith::IndexCastUIOp>(b.getI32Type(), index)} <
              size,
          isInside);
  }
  for (Value &index : indices)
    index =
        arith::SelectOp::create(b, isInside, index, lower::buildIndex(b, 0));
  Value fill =
      b.clone(*pad.getConstantPaddingValue().getDefiningOp())->getResult(0);
  return arith::SelectOp::create(
      b, isInside, tensor::ExtractOp::create(b, pad.getSource(), indices),
      fill);
}

void eraseInput(linalg::GenericOp op, unsigned index) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.erase(maps.begin() + index);
  op.setIndexingMapsAttr(mlir::Builder(op).getAffineMapArrayAttr(maps));
  op.getBody()->eraseArgument(index);
  op.getInputsMutable().erase(index);
}

SmallVector<PaddedRead> listReads(tensor::PadOp pad) {
  SmallVector<PaddedRead> reads;
  for (OpOperand &use : pad->getUses()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(use.getOwner());
    if (!isPlainSlice(slice))
      reads.push_back({&use, nullptr});
    else
      for (OpOperand &inner : slice->getUses())
        reads.push_back({&inner, slice});
  }
  return reads;
}

void fusePad(tensor::PadOp pad) {
  Value fill = pad.getConstantPaddingValue();
  SmallVector<PaddedRead> reads = listReads(pad);
  if (!fill || !matchPattern(fill, m_Constant()) || !pad.getLow().empty() ||
      !pad.getHigh().empty() || !kernel::findSizes(pad.getSource()) ||
      kernel::isEmpty(pad.getSource()) || !llvm::all_of(reads, canMoveIntoBody))
    return;
  // The last first, so that erasing an operand moves none that is still to
  // come.
  llvm::sort(reads, [](const PaddedRead &a, const PaddedRead &b) {
    return a.operand->getOperandNumber() > b.operand->getOperandNumber();
  });
  for (const PaddedRead &read : reads) {
    auto op = cast<linalg::GenericOp>(read.operand->getOwner());
    auto b = Builder::atBlockBegin(op.getLoc(), op.getBody());
    op.getMatchingBlockArgument(read.operand)
        .replaceAllUsesWith(buildPaddedElement(b, pad, read));
    eraseInput(op, read.operand->getOperandNumber());
  }
  for (Operation *slice : llvm::make_early_inc_range(pad->getUsers()))
    slice->erase();
  pad.erase();
}

struct FusePadsPass final : impl::FusePadsPassBase<FusePadsPass> {
  void runOnOperation() override {
    SmallVector<tensor::PadOp> pads;
    getOperation().walk([&](tensor::PadOp pad) { pads.push_back(pad); });
    llvm::for_each(pads, fusePad);
  }
};
} // namespace
} // namespace qopt
