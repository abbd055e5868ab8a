#include "lib/execution/Steps.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/LayerName.h"

using namespace mlir;

namespace qopt {

std::vector<ModelStep> markSteps(func::FuncOp entry) {
  std::vector<ModelStep> steps;
  for (Operation &op : entry.front()) {
    auto work = op.getAttrOfType<DenseI64ArrayAttr>(kWorkAttr);
    if (!work && !isa<kernel::ConvOp, kernel::MatMulOp, func::ReturnOp>(op))
      continue;
    OpBuilder b(&op);
    kernel::MarkOp::create(b, op.getLoc(), steps.size());
    if (work)
      steps.push_back({findLayerName(op.getLoc()),
                       op.getAttrOfType<StringAttr>(kImplementationAttr).str(),
                       {work[0], work[1]}});
    else if (!isa<func::ReturnOp>(op))
      steps.push_back({findLayerName(op.getLoc()), "", Work::of(&op)});
  }
  return steps;
}

} // namespace qopt
