#include "lib/execution/VerifyGpu.h"

#include "dialects/kernel/KernelOps.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Replay.h"
#include "lib/execution/Runner.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"
#include "passes/codegen/LayerName.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;

namespace qopt {
namespace {

/// What layers read and write, and the outputs, in the order of their ops.
SmallVector<Value> findCuts(func::FuncOp entry) {
  DenseSet<Value> wanted;
  for (Operation &op : entry.front()) {
    if (!isa<kernel::LayerOpInterface, func::ReturnOp>(op))
      continue;
    wanted.insert_range(op.getResults());
    wanted.insert_range(llvm::map_range(op.getOperands(), lower::skipReshapes));
  }
  SmallVector<Value> cuts;
  for (Operation &op : entry.front())
    if (!isa<arith::ConstantOp, tensor::EmptyOp>(op))
      llvm::copy_if(op.getResults(), std::back_inserter(cuts),
                    [&](Value result) { return wanted.contains(result); });
  return cuts;
}

void updateSignature(func::FuncOp entry) {
  Block &body = entry.front();
  entry.removeArgAttrsAttr();
  entry.removeResAttrsAttr();
  entry.setType(FunctionType::get(entry.getContext(), body.getArgumentTypes(),
                                  body.getTerminator()->getOperandTypes()));
}

/// The part of a tensor's range by which the rounding of its op may move it.
double findSlack(Operation *op) {
  // The two targets round the weights against different maxima.
  if (auto attention = dyn_cast<kernel::AttentionOp>(op))
    return attention.getLevels() ? 0x1p-5 : 0x1p-7;
  auto layer = dyn_cast<kernel::LayerOpInterface>(op);
  // tf32 has 11 bits.
  return layer && layer.getSumType().isF32() ? 0x1p-8 : 0x1p-13;
}

/// Empty if they agree. A value beside a tie may round the other way, and move
/// a few later ones by a step; so a few may exceed the slack, though not by
/// far.
std::string describeDifference(const Tensor &got, const Tensor &wanted,
                               double slack) {
  constexpr double kFar = 1.0 / 16, kFew = 0.01;
  std::vector<double> ours = got.toDoubles(), theirs = wanted.toDoubles();
  // The lowered model no longer says which integers are signed.
  bool wraps = !isFloat(got.type) && getByteWidth(got.type) <= 2;
  double range = wraps ? std::exp2(8 * getByteWidth(got.type)) : 0;
  if (!wraps)
    for (double value : theirs)
      if (std::isfinite(value))
        range = std::max(range, std::abs(value));
  double step = isFloat(got.type) || got.type == ElementType::Bool ? 0 : 1,
         worst = 0;
  size_t count = 0, first = 0;
  for (auto [index, a, b] : llvm::enumerate(ours, theirs)) {
    if (a == b || (std::isnan(a) && std::isnan(b)))
      continue;
    double error = std::isnan(a - b)
                       ? INFINITY
                       : std::abs(wraps ? std::remainder(a - b, range) : a - b);
    worst = std::max(worst, error);
    if (error > step + slack * range && count++ == 0)
      first = index;
  }
  if (count == 0 || (worst <= step + kFar * range &&
                     static_cast<double>(count) <=
                         1 + kFew * static_cast<double>(ours.size())))
    return "";
  return llvm::formatv("{0} of its {1} values differ, by up to {2:E1}; the "
                       "first is at index {3}",
                       count, formatShape(got.shape), worst, first);
}

} // namespace

FailureOr<size_t> verifyOnGpu(ModuleOp model, Machine machine,
                              ArrayRef<Tensor> inputs) {
  MLIRContext *context = model.getContext();
  OwningOpRef<ModuleOp> layers = specializeFor(model, inputs);
  PassManager pm(context);
  buildLoweringPreparation(pm);
  buildGpuLayers(pm);
  if (!layers || failed(pm.run(*layers)))
    return failure();
  func::FuncOp entry = getEntry(*layers);
  Operation *end = entry.front().getTerminator();
  SmallVector<Value> cuts = findCuts(entry), outputs(end->getOperands());
  end->setOperands(cuts);
  updateSignature(entry);
  Runner whole(model, machine);
  machine.isCached = false;
  Runner gpu(*layers, machine);
  if (failed(whole.run(inputs)) || (!cuts.empty() && failed(gpu.run(inputs))))
    return failure();
  if (cuts.empty())
    return 0;

  for (Value cut : cuts)
    cut.replaceAllUsesExcept(
        entry.front().addArgument(cut.getType(), cut.getLoc()), end);
  updateSignature(entry);
  Runner cpu(*layers, {Target::Llvm, ""});
  std::vector<Tensor> known = inputs.vec();
  llvm::append_range(known, gpu.getOutputs());
  if (failed(cpu.run(known)))
    return failure();
  for (auto [cut, got, wanted] :
       llvm::zip_equal(cuts, gpu.getOutputs(), cpu.getOutputs()))
    if (std::string difference =
            describeDifference(got, wanted, findSlack(cut.getDefiningOp()));
        !difference.empty())
      return fail(context) << "the GPU and the CPU disagree on layer '"
                           << findLayerName(cut.getLoc())
                           << "': " << difference;

  // With no tensors to keep, a few more ops fuse, and buffers are used again.
  for (auto [spec, output, got] :
       llvm::zip_equal(whole.getOutputSpecs(), outputs, whole.getOutputs())) {
    const auto *cut = llvm::find(cuts, lower::skipReshapes(output));
    if (cut == cuts.end())
      continue;
    Tensor wanted = got;
    wanted.bytes = gpu.getOutputs()[cut - cuts.begin()].bytes;
    if (std::string difference =
            describeDifference(got, wanted, findSlack(cut->getDefiningOp()));
        !difference.empty())
      return fail(context) << "each layer is right alone, but output '"
                           << spec.name
                           << "' of the whole model is not: " << difference;
  }
  return cuts.size();
}

} // namespace qopt
