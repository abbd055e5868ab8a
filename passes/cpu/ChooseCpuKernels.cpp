#include "lib/runtime/winograd/Shapes.h"
#include "passes/codegen/Descriptors.h"
#include "passes/cpu/Passes.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CHOOSECPUKERNELSPASS
#include "passes/cpu/Passes.h.inc"

namespace {
/// The layers whose time goes to their results rather than their products.
bool isLight(kernel::ConvOp op) {
  constexpr int64_t kMaxDepth = 256;
  ArrayRef<int64_t> weights = op.getWeights().getShapedType().getShape();
  return ShapedType::getNumElements(weights.drop_front()) <= kMaxDepth;
}

/// A vector holds the filters of one group.
bool suitsVectors(kernel::ConvOp op) {
  constexpr int64_t kMinFilters = 4;
  return cpu::isDepthwise(op) || op.getGroups() == 1 ||
         op.getWeights().getShapedType().getDimSize(0) /
                 op.getGroupsAttr().getInt() >=
             kMinFilters;
}

bool multipliesBytes(kernel::LayerOpInterface op) {
  return op.getSumType().isInteger();
}

bool isOpen(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    return !cast<ShapedType>(type).hasStaticShape();
  });
}

/// The kernel has no partial steps or vectors on an open axis. So it gets whole
/// ones, filled with values that add nothing, and its result is cut again.
void padOpenAxes(kernel::MatMulOp op) {
  Sizes result = kernel::getSizes(op.getInit());
  auto findMissing = [](const Size &size, int64_t unit) {
    return size.isFixed() ? 0 : divideUp(size, unit) * unit - size;
  };
  bool inBytes = multipliesBytes(op);
  Size depth = findMissing(kernel::getSizes(op.getLhs()).back(),
                           inBytes ? cpu::kOpenDepthUnit : 1);
  Size columns = findMissing(result.back(), cpu::kOpenColumnUnit);
  if (!op.getResult() || !op.getEpilogue().empty() || op.getRhsTransposed() ||
      (depth == 0 && columns == 0))
    return;
  lower::Builder b(op.getLoc(), op);
  Sizes none(3, Size(0));
  auto pad = [&](OpOperand &operand, const Sizes &high, int32_t zeroPoint) {
    Value fill = arith::ConstantOp::create(
        b, inBytes
               ? TypedAttr(b.getI8IntegerAttr(static_cast<int8_t>(zeroPoint)))
               : b.getF32FloatAttr(0));
    operand.set(lower::buildPad(b, operand.get(), none, high, fill));
  };
  pad(op.getLhsMutable(), {0, 0, depth}, op.getLhsZeroPoint());
  pad(op.getRhsMutable(), {0, depth, columns}, op.getRhsZeroPoint());
  if (columns == 0)
    return;
  op.getInitMutable().assign(
      lower::buildEmpty(b, {result[0], result[1], result[2] + columns},
                        getElementTypeOrSelf(op.getInit())));
  b.setInsertionPointAfter(op);
  Value cut = lower::buildSlice(b, op.getResult(), none, result, {1, 1, 1});
  op.getResult().replaceAllUsesExcept(cut, cut.getDefiningOp());
}

/// oneDNN makes a kernel for each shape, so it takes an open layer in pieces of
/// the first axis. Each piece of a dense layer reads all the weights again,
/// which is worth it only where the generated kernels are for an older
/// processor. For narrow groups it may have only its reference kernel.
bool suitsOneDnn(kernel::ConvOp op, Generated layers) {
  if (op.hasWords() || !isOpen(op))
    return !op.hasWords();
  return !runtime::isOpen(describe(op), /*firstAxis=*/1) && suitsVectors(op) &&
         (!op.getStrides().empty() || layers == Generated::None);
}

bool suitsWinograd(kernel::ConvOp op) {
  runtime::ConvDescriptor conv = describe(op);
  for (auto [shape, buffer] :
       {std::pair<int64_t *, Value>(conv.inputShape, op.getInput()),
        {conv.outputShape, op.getInit()}})
    llvm::transform(kernel::getSizes(buffer), shape,
                    std::mem_fn(&Size::estimate));
  return !op.hasWords() && runtime::winograd::suitsKernel(conv);
}

bool isChosen(kernel::ConvOp op, Generated layers, bool withFloats) {
  if (layers == Generated::All || !suitsOneDnn(op, layers))
    return true;
  if (layers == Generated::None || !(multipliesBytes(op) || withFloats) ||
      !suitsVectors(op))
    return false;
  return layers != Generated::Light || isLight(op);
}

/// Whether the ops that give `matrices` read their source column by column.
bool comesFromTranspose(Value matrices) {
  auto op = matrices.getDefiningOp<linalg::GenericOp>();
  if (!op || !op->hasOneUse() || op.getNumDpsInputs() != 1 ||
      !op.getIndexingMapsArray().back().isIdentity())
    return false;
  AffineMap map = op.getIndexingMapsArray().front();
  if (map.isIdentity())
    return comesFromTranspose(op.getInputs().front());
  return map.isPermutation() &&
         map.getDimPosition(map.getNumResults() - 1) + 2 == map.getNumDims();
}

/// Bytes are slow to transpose, and a kernel can pack them either way. Fusion
/// cancels the new transpose against the old.
void takeUntransposed(kernel::MatMulOp op) {
  if (op.getRhsTransposed() ||
      !op.getRhs().getType().getElementType().isInteger() ||
      !comesFromTranspose(lower::skipReshapes(op.getRhs())))
    return;
  lower::Builder b(op.getLoc(), op);
  op.getRhsMutable().assign(lower::transposeMatrices(b, op.getRhs()));
  op.setRhsTransposed(true);
}

struct ChooseCpuKernelsPass final
    : impl::ChooseCpuKernelsPassBase<ChooseCpuKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    bool generatesMost =
        layers != Generated::None && layers != Generated::Light;
    bool withFloats = false;
    if (floats && generatesMost)
      getOperation().walk([&](kernel::LayerOpInterface op) {
        // oneDNN's float kernels do poorly around depthwise layers.
        auto conv = dyn_cast<kernel::ConvOp>(*op);
        withFloats |= multipliesBytes(op) ||
                      (conv ? !suitsOneDnn(conv, layers) : isOpen(op)) ||
                      (conv && conv.getGroups() > 1 && cpu::isDepthwise(conv));
      });
    getOperation().walk([&](kernel::ConvOp op) {
      op.setWinograd(layers == Generated::Direct && suitsWinograd(op));
      op.setGenerated(!op.getWinograd() && isChosen(op, layers, withFloats));
    });
    getOperation().walk([&](kernel::MatMulOp op) {
      op.setGenerated(layers == Generated::All || isOpen(op) ||
                      ((multipliesBytes(op) || withFloats) && generatesMost));
      padOpenAxes(op);
      if (op.getGenerated())
        takeUntransposed(op);
    });
  }
};
} // namespace
} // namespace qopt
