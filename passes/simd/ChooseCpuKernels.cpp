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

struct ChooseCpuKernelsPass final
    : impl::ChooseCpuKernelsPassBase<ChooseCpuKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (layers == Generated::None)
      return;
    getOperation().walk([&](kernel::ConvOp op) {
      op.setGenerated(layers == Generated::All ||
                      (op.getWeights().getElementType().isInteger() &&
                       suitsVectors(op) &&
                       (layers == Generated::Int8 || isLight(op))));
    });
    getOperation().walk([&](kernel::MatMulOp op) {
      op.setGenerated(layers == Generated::All ||
                      (op.getLhs().getType().getElementType().isInteger() &&
                       layers == Generated::Int8));
    });
  }
};
} // namespace
} // namespace qopt
