#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "passes/prepare/Passes.h"
#include "passes/prepare/Slicing.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SLICECHANNELPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct SliceChannelPass final : impl::SliceChannelPassBase<SliceChannelPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](func::FuncOp function) {
      Builder b(&getContext());
      if (step > 0 && !qnn::Recipe::ofModel(function).sliceStep)
        qnn::addRecipeKeys(
            function,
            b.getNamedAttr("slice_step", b.getI64IntegerAttr(std::min<int64_t>(
                                             step, INT_MAX))));
      sliceLayers(function);
    });
  }

  static void sliceLayers(func::FuncOp function) {
    UniqueNames names(function);
    function.walk([&](qnn::BiasOpInterface layer) {
      auto op = cast<qnn::ContractionOpInterface>(*layer);
      auto mark = op->getAttrOfType<IntegerAttr>(qnn::kSliceStepAttr);
      std::optional<int> asked = qnn::Recipe::of(op.getResult()).sliceStep;
      int64_t size = mark ? mark.getInt() : asked.value_or(0);
      if (size == 0 || size == qnn::Recipe::kAutoStep)
        return;
      std::string obstacle = findSlicingObstacle(op, size);
      if (obstacle.empty())
        sliceChannels(op, size, names);
      else if (mark || qnn::hasOwnKey(op.getResult(), "slice_step"))
        emitWarning(op.getLoc()) << "not sliced, as " << obstacle;
    });
  }
};
} // namespace
} // namespace qopt
