#include "dialects/qnn/QnnOps.h"
#include "passes/export/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_MERGEPADPASS
#include "passes/export/Passes.h.inc"

namespace {

void mergePad(qnn::WindowOpInterface op) {
  auto pad = op->getOperand(0).getDefiningOp<qnn::PadOp>();
  qnn::Window window = op.getGeometry();
  if (!pad || window.hasPadding() ||
      op.getNeutralFill() != pad.getFill().convertToDouble())
    return;
  for (int64_t i : llvm::seq(window.getRank())) {
    window.padsBefore[i] = pad.getLow()[window.getSpatialAxis(i)];
    window.padsAfter[i] = pad.getHigh()[window.getSpatialAxis(i)];
    // ONNX Runtime refuses a pool whose padding is as large as its window.
    if (std::max(window.padsBefore[i], window.padsAfter[i]) >=
            window.sizes[i] &&
        !isa<qnn::ConvOp>(*op))
      return;
  }
  if (window.getTensorPadding() !=
      std::pair(qnn::Shape(pad.getLow()), qnn::Shape(pad.getHigh())))
    return;
  window.padsBefore.append(window.padsAfter);
  op->setAttr("pads",
              DenseI64ArrayAttr::get(op.getContext(), window.padsBefore));
  op->setOperand(0, pad.getInput());
  if (pad.use_empty())
    pad.erase();
}

struct MergePadPass final : impl::MergePadPassBase<MergePadPass> {
  void runOnOperation() override { getOperation().walk(mergePad); }
};

} // namespace
} // namespace qopt
