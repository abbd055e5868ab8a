#include "lib/runtime/onednn/WinogradShapes.h"
#include "passes/cpu/Descriptors.h"
#include "passes/simd/Generators.h"
#include "passes/simd/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CHOOSECPUKERNELSPASS
#include "passes/simd/Passes.h.inc"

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
  return simd::isDepthwise(op) || op.getGroups() == 1 ||
         op.getScalesAttr().getSize() / op.getGroupsAttr().getInt() >=
             kMinFilters;
}

bool isChosen(kernel::ConvOp op, Generated layers) {
  if (layers == Generated::All)
    return true;
  if (!op.getWeights().getElementType().isInteger() || !suitsVectors(op))
    return false;
  if (layers == Generated::Direct)
    return !runtime::winograd::suitsKernel(describe(op));
  return layers == Generated::Int8 || isLight(op);
}

struct ChooseCpuKernelsPass final
    : impl::ChooseCpuKernelsPassBase<ChooseCpuKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (layers == Generated::None)
      return;
    getOperation().walk(
        [&](kernel::ConvOp op) { op.setGenerated(isChosen(op, layers)); });
    getOperation().walk([&](kernel::MatMulOp op) {
      op.setGenerated(layers == Generated::All ||
                      (op.getLhs().getType().getElementType().isInteger() &&
                       layers != Generated::Light));
    });
  }
};
} // namespace
} // namespace qopt
