#include "passes/cpu/kernels/RowOp.h"

#include "passes/codegen/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::cpu {

static bool worksOnVectors(Operation &op) {
  auto isNumber = [](Type type) { return type.isIntOrFloat(); };
  return (OpTrait::hasElementwiseMappableTraits(&op) ||
          isa<arith::ConstantOp>(op)) &&
         llvm::all_of(op.getResultTypes(), isNumber) &&
         llvm::all_of(op.getOperands(), [&](Value operand) {
           return isNumber(operand.getType()) &&
                  (operand.getParentBlock() == op.getBlock() ||
                   matchPattern(operand, m_Constant()));
         });
}

/// The op that yields a term combined with the result so far, in any order.
static Operation *findCombiner(Block &body) {
  Operation *op = body.getTerminator()->getOperand(0).getDefiningOp();
  BlockArgument sofar = body.getArguments().back();
  if (!sofar.hasOneUse() || *sofar.user_begin() != op || !op->hasOneUse())
    return nullptr;
  if (auto sum = dyn_cast<arith::AddFOp>(op))
    return arith::bitEnumContainsAll(sum.getFastmath(),
                                     arith::FastMathFlags::reassoc)
               ? op
               : nullptr;
  return isa<arith::AddIOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp>(op)
             ? op
             : nullptr;
}

static std::optional<Walk> findWalk(Value operand, AffineMap map,
                                    ArrayRef<unsigned> loops) {
  auto type = dyn_cast<MemRefType>(operand.getType());
  Walk walk{nullptr, 0, SmallVector<int64_t>(loops.size(), 0)};
  if (!type)
    return matchPattern(operand, m_Constant()) ? std::optional(walk)
                                               : std::nullopt;
  walk.root = getRootBuffer(operand);
  auto rootType = cast<MemRefType>(walk.root.getType());
  std::optional<StaticLayout> layout = getStaticLayout(operand);
  // A vector of booleans is packed, unlike a buffer of them.
  if (!layout || !rootType.getLayout().isIdentity() ||
      !rootType.hasStaticShape() ||
      rootType.getElementType() != type.getElementType() ||
      !type.getElementType().isIntOrFloat() ||
      type.getElementTypeBitWidth() % 8 != 0 ||
      !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return std::nullopt;
  walk.offset = layout->offset;
  for (auto [stride, loop] : llvm::zip(walk.strides, loops))
    if (auto axis =
            map.getResultPosition(getAffineDimExpr(loop, map.getContext())))
      stride = layout->strides[*axis];
  return walk;
}

std::optional<RowOp> RowOp::match(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  Value yielded = body.getTerminator()->getOperand(0);
  if (!op.hasPureBufferSemantics() || op.hasDynamicShape() ||
      op.getNumDpsInits() != 1 ||
      !llvm::all_of(body.without_terminator(), worksOnVectors) ||
      (yielded.getParentBlock() != &body &&
       !matchPattern(yielded, m_Constant())))
    return std::nullopt;
  RowOp row{op, {}, {}};
  SmallVector<unsigned> loops;
  for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges())) {
    if (extent == 1)
      continue;
    if (extent == 0 || row.combiner)
      return std::nullopt;
    if (op.getIteratorTypesArray()[loop] == utils::IteratorType::reduction) {
      row.combiner = findCombiner(body);
      if (!row.combiner)
        return std::nullopt;
    }
    loops.push_back(loop);
    row.extents.push_back(extent);
  }
  for (OpOperand &operand : op->getOpOperands()) {
    auto walk =
        findWalk(operand.get(), op.getMatchingIndexingMap(&operand), loops);
    if (!walk)
      return std::nullopt;
    row.walks.push_back(*walk);
  }
  // Each iteration of a parallel loop has its own results.
  if (llvm::count(row.walks.back().strides, 0) != (row.combiner ? 1 : 0))
    return std::nullopt;
  return row;
}

void RowOp::mergeLoops() {
  for (size_t inner = extents.size(); inner-- > 1;) {
    if (!llvm::all_of(walks, [&](const Walk &walk) {
          return walk.strides[inner - 1] ==
                 walk.strides[inner] * extents[inner];
        }))
      continue;
    extents[inner] *= extents[inner - 1];
    extents.erase(&extents[inner - 1]);
    for (Walk &walk : walks)
      walk.strides.erase(&walk.strides[inner - 1]);
  }
}

void RowOp::addUnitLoop() {
  extents.push_back(1);
  for (Walk &walk : walks)
    walk.strides.push_back(0);
}

bool RowOp::hasContiguousRows() const {
  return !extents.empty() && llvm::all_of(walks, [](const Walk &walk) {
    return walk.strides.back() == 0 || walk.strides.back() == 1;
  });
}

} // namespace qopt::cpu
