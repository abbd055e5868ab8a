#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "passes/export/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_MERGEBIASPASS
#include "passes/export/Passes.h.inc"

namespace {

void mergeBias(qnn::BiasOpInterface op) {
  auto layer = cast<qnn::ContractionOpInterface>(*op);
  qnn::AddOp add = qnn::findBiasAdd(layer);
  if (!add || !qnn::hasAlignedScales(add))
    return;
  Value bias = qnn::getBiasOperand(add);
  int64_t channels = add.getType().getDimSize(layer.getAxes().result);
  if (qnn::getTensorType(bias).getNumElements() != channels)
    return;
  // The constant may be defined after the layer.
  layer->moveBefore(add);
  OpBuilder b(layer);
  op.getBiasMutable().assign(
      qnn::createReshape(b, add.getLoc(), bias, channels));
  qnn::moveIdentity(add, layer.getResult());
  add.replaceAllUsesWith(layer.getResult());
  add.erase();
}

struct MergeBiasPass final : impl::MergeBiasPassBase<MergeBiasPass> {
  void runOnOperation() override {
    SmallVector<qnn::BiasOpInterface> layers;
    getOperation().walk([&](qnn::BiasOpInterface op) { layers.push_back(op); });
    llvm::for_each(layers, mergeBias);
  }
};

} // namespace
} // namespace qopt
