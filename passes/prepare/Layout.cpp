#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Reshapes.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_LAYOUTPASS
#include "passes/prepare/Passes.h.inc"

namespace {
using qnn::getTensorType;

void replaceKeepingAnnotations(Operation *op, Operation *replacement) {
  replacement->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  op->replaceAllUsesWith(replacement);
  op->erase();
}

void convertToDense(qnn::MatMulOp op) {
  OpBuilder b(op);
  Value weights = qnn::createTranspose(b, op.getLoc(), op.getRhs(), {1, 0});
  replaceKeepingAnnotations(
      op, qnn::DenseOp::create(b, op.getLoc(), op.getType(), op.getLhs(),
                               weights, /*bias=*/nullptr));
}

/// Kernels for dense layers pack their weights at load, and matmuls do not.
void convertToMatMul(qnn::DenseOp op) {
  OpBuilder b(op);
  if (op.getBias())
    qnn::detachBias(b, op);
  b.setInsertionPoint(op);
  Value rhs = qnn::createTranspose(b, op.getLoc(), op.getWeights(), {1, 0});
  replaceKeepingAnnotations(
      op,
      qnn::MatMulOp::create(b, op.getLoc(), op.getType(), op.getInput(), rhs));
}

/// Whether leading axes of size 1 can be added to a broadcast operand.
bool canExtendRank(RankedTensorType type, size_t rank) {
  if (type.getShape().size() == rank)
    return true;
  if (!qnn::isPerAxis(type))
    return qnn::followsFromCount(type.getShape());
  return type.hasStaticShape() && type.getNumElements() > 1 &&
         static_cast<int64_t>(qnn::QuantParams::of(type).getNumChannels()) ==
             type.getNumElements();
}

/// Visits ops in order. Each converted op is followed by a transpose back to
/// its old layout, which the next converted op cancels.
class LayoutConverter {
public:
  LayoutConverter(MLIRContext *context, bool channelsFirst)
      : b(context), channelsFirst(channelsFirst) {}

  void visit(Operation *op) {
    if (auto window = dyn_cast<qnn::WindowOpInterface>(op))
      convertWindow(window);
    else if (auto permutable = dyn_cast<qnn::PermutableOpInterface>(op))
      sinkThrough(permutable);
    else if (auto transpose = dyn_cast<qnn::TransposeOp>(op))
      adopt(transpose);
  }

  void eraseCancelledTransposes() {
    for (Operation *transpose : restoring)
      if (transpose->use_empty())
        transpose->erase();
  }

private:
  qnn::Shape getPermutation(int64_t rank) const {
    qnn::Shape toLast = qnn::getChannelsLastPermutation(rank);
    return channelsFirst ? invertPermutationVector(toLast) : toLast;
  }

  /// The graph's own transposes out of the new layout can cancel too.
  void adopt(qnn::TransposeOp op) {
    int64_t rank = op.getType().getRank();
    if (rank >= 4 &&
        invertPermutationVector(op.getPermutation()) == getPermutation(rank))
      restoring.insert(op);
  }

  void convertWindow(qnn::WindowOpInterface op) {
    qnn::Window window = op.getGeometry();
    if (window.channelsFirst == channelsFirst)
      return;
    // A convolution's weights take the same transpose as its input.
    permute(op, std::min(op->getNumOperands(), 2U),
            getPermutation(window.getRank() + 2));
    op.setChannelsFirst(channelsFirst);
  }

  void sinkThrough(qnn::PermutableOpInterface op) {
    auto operands = op->getOperands().take_front(op.getNumPermutedOperands());
    size_t rank = getTensorType(op->getResult(0)).getRank();
    auto source = llvm::find_if(operands, [&](Value operand) {
      return restoring.contains(operand.getDefiningOp()) &&
             getTensorType(operand).getShape().size() == rank;
    });
    if (source == operands.end() || !llvm::all_of(operands, [&](Value operand) {
          return canExtendRank(getTensorType(operand), rank);
        }))
      return;
    qnn::Shape permutation = invertPermutationVector(
        (*source).getDefiningOp<qnn::TransposeOp>().getPermutation());
    permute(op, operands.size(), permutation);
    op.permuteAxes(permutation);
  }

  void permute(Operation *op, size_t numOperands,
               ArrayRef<int64_t> permutation) {
    Location loc = op->getLoc();
    b.setInsertionPoint(op);
    for (OpOperand &operand : op->getOpOperands().take_front(numOperands)) {
      qnn::Shape shape(getTensorType(operand.get()).getShape());
      if (shape.empty())
        continue;
      Value value = operand.get();
      if (shape.size() < permutation.size()) {
        shape.insert(shape.begin(), permutation.size() - shape.size(), 1);
        value = qnn::createReshape(b, loc, value, shape);
      }
      operand.set(qnn::createTranspose(b, loc, value, permutation));
    }
    for (Value result : op->getResults()) {
      RankedTensorType type = getTensorType(result);
      Value restored = qnn::changeType(
          b, result, qnn::permuteType(type, permutation), [&](Value permuted) {
            return qnn::TransposeOp::create(
                b, loc, type, permuted, invertPermutationVector(permutation));
          });
      restoring.insert(restored.getDefiningOp());
    }
  }

  OpBuilder b;
  bool channelsFirst;
  llvm::SetVector<Operation *> restoring;
};

struct LayoutPass final : impl::LayoutPassBase<LayoutPass> {
  using Base::Base;

  void runOnOperation() override {
    ConstantValues constants(getOperation());
    SmallVector<qnn::MatMulOp> byConstant;
    SmallVector<qnn::DenseOp> byActivation;
    bool hasWindowToConvert = false;
    getOperation().walk([&](Operation *op) {
      if (auto matmul = dyn_cast<qnn::MatMulOp>(op)) {
        bool isInPlace = qnn::readsWeightsInPlace(op) &&
                         matmul.getRhs().getDefiningOp<qnn::ConstantOp>();
        if (!isInPlace && constants.contains(matmul.getRhs()) &&
            matmul.getRhs().getType().getRank() == 2)
          byConstant.push_back(matmul);
      } else if (auto dense = dyn_cast<qnn::DenseOp>(op)) {
        if (!constants.contains(dense.getWeights()) &&
            dense.getType().getRank() >= 2)
          byActivation.push_back(dense);
      } else if (auto window = dyn_cast<qnn::WindowOpInterface>(op)) {
        hasWindowToConvert |=
            window.getGeometry().channelsFirst != channelsFirst;
      }
    });
    llvm::for_each(byConstant, convertToDense);
    llvm::for_each(byActivation, convertToMatMul);
    if (!hasWindowToConvert)
      return;

    LayoutConverter converter(&getContext(), channelsFirst);
    getOperation().walk([&](Operation *op) { converter.visit(op); });
    converter.eraseCancelledTransposes();
  }
};
} // namespace
} // namespace qopt
