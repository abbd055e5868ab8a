// Lowers `qnn.recurrent` to its kernel.

#include "dialects/kernel/KernelOps.h"
#include "passes/lower/Lowering.h"

using namespace mlir;

namespace qopt::lower {

static Value lowerRecurrent(Builder &b, qnn::RecurrentOp op,
                            ValueRange operands) {
  qnn::RecurrentOp::Adaptor stored(operands, op);
  if (kernel::isEmpty(op.getGates()))
    return stored.getInitial();
  SmallVector<float> scales;
  if (qnn::isQuantized(op.getWeights().getType())) {
    qnn::QuantParams params = qnn::QuantParams::of(op.getWeights());
    for (int64_t row : llvm::seq(op.getWeights().getType().getDimSize(0)))
      scales.push_back(static_cast<float>(params.getScale(row)));
  }
  Value init = buildEmpty(b, getSizes(op), b.getF32Type());
  return kernel::RecurrentOp::create(
             b, init.getType(), stored.getGates(), stored.getInitial(),
             stored.getLengths(), stored.getDiagonal(), init,
             qnn::getConstant(op.getWeights()), b.getDenseF32ArrayAttr(scales),
             op.getActivations(), op.getAlphasAttr(), op.getBetasAttr(),
             op.getClipAttr(), op.getInputForgetAttr(), op.getReverseAttr())
      .getResult();
}

void populateRecurrentPatterns(const TypeConverter &converter,
                               RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerRecurrent);
}

} // namespace qopt::lower
