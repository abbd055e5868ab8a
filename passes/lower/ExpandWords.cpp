#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/lower/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EXPANDWORDSPASS
#include "passes/lower/Passes.h.inc"

namespace {
/// A copy of `op` that takes and gives floats.
Value copyInFloat(OpBuilder &b, Operation *op, ValueRange operands) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(qnn::getTensorType(result).clone(b.getF32Type()));
  return result;
}

Value buildRealInput(OpBuilder &b, Value stored) {
  // Another rounding may be coarse, or stand for a ReLU.
  qnn::QuantParams params = qnn::QuantParams::of(stored);
  bool isWords = params.width == 16 && params.isSymmetric() && params.min < 0;
  if (auto quantize = stored.getDefiningOp<qnn::QuantizeOp>();
      quantize && isWords)
    return quantize.getInput();
  auto pad = stored.getDefiningOp<qnn::PadOp>();
  if (pad && pad.getFill().isZero() && isWords)
    return copyInFloat(b, pad, buildRealInput(b, pad.getInput()));
  return qnn::convertElements(b, stored.getLoc(), stored, b.getF32Type());
}

Value buildRealWeights(OpBuilder &b, Value weights) {
  RankedTensorType type = qnn::getTensorType(weights);
  qnn::QuantParams params = qnn::QuantParams::of(type);
  qnn::ElementsView<int16_t> stored(qnn::getConstant(weights));
  int64_t count = type.getNumElements();
  std::vector<float> reals;
  for (int64_t i : llvm::seq(count))
    reals.push_back(static_cast<float>(
        stored[i] * params.getScale(i / (count / type.getDimSize(0)))));
  return qnn::createConstant(
      b, weights.getLoc(),
      qnn::makeElements(type.clone(b.getF32Type()), reals));
}

bool multipliesWords(qnn::ContractionOpInterface layer) {
  if (!qnn::hasFilters(layer) || layer.getBias() ||
      !qnn::getStorageType(layer.getWeights().getType()).isInteger(16))
    return false;
  qnn::QuantParams weights = qnn::QuantParams::of(layer.getWeights());
  return weights.isSymmetric() && weights.axis.value_or(0) == 0 &&
         llvm::all_of(layer->getUsers(), llvm::IsaPred<qnn::DequantizeOp>);
}

struct ExpandWordsPass final : impl::ExpandWordsPassBase<ExpandWordsPass> {
  void runOnOperation() override {
    llvm::SetVector<Block *> changed;
    getOperation().walk([&](qnn::ContractionOpInterface layer) {
      if (!multipliesWords(layer))
        return;
      OpBuilder b(layer);
      Value input = buildRealInput(b, layer.getInput());
      Value result = copyInFloat(
          b, layer, {input, buildRealWeights(b, layer.getWeights())});
      for (Operation *dequantize : layer->getUsers()) {
        qnn::moveIdentity(dequantize->getResult(0), result);
        dequantize->replaceAllUsesWith(ValueRange(result));
      }
      changed.insert(layer->getBlock());
    });
    for (Block *body : changed)
      qnn::eraseDeadOps(*body);
  }
};
} // namespace
} // namespace qopt
