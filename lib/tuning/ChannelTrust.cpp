#include "lib/tuning/ChannelTrust.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/execution/Signature.h"

using namespace mlir;

namespace qopt {

bool hasGroupedLayer(ModuleOp model) {
  return llvm::any_of(getEntry(model).getOps<qnn::ConvOp>(),
                      [](qnn::ConvOp op) { return op.getNumGroups() > 1; });
}

LogicalResult setChannelTrust(ModuleOp model, bool trusts) {
  NamedAttrList keys;
  keys.set("trust_channels", BoolAttr::get(model.getContext(), trusts));
  return qnn::addModelKeys(model, keys);
}

/// The change reaches all outputs, and their mean scatters less than the worst.
static double findMeanGainDb(const Figures &before, const Figures &after) {
  double sum = 0, count = 0;
  for (auto [from, to] : llvm::zip(before.sqnrDb, after.sqnrDb)) {
    if (std::isfinite(to - from)) {
      sum += to - from;
      ++count;
    }
  }
  return count > 0 ? sum / count : 0;
}

FailureOr<bool>
gainsFromTrust(ModuleOp model, const PipelineBuilder &quantize,
               function_ref<FailureOr<Figures>(ModuleOp)> measure,
               const std::optional<Goal> &enough) {
  // A smaller gain may be chance, and is not worth the risk.
  constexpr double kLeastGainDb = 1;
  // Below this, the worst layers drown what all the others gain.
  constexpr double kSwampedDb = 6;
  auto tryWith = [&](bool trusts) {
    FailureOr<Figures> figures;
    auto variant = [&](ModuleOp copy, const IRMapping &) {
      return success(succeeded(setChannelTrust(copy, trusts)) &&
                     succeeded(runPasses(copy, quantize)));
    };
    (void)Evaluator(model, nullptr).withCopy(variant, [&](ModuleOp copy) {
      return LogicalResult(figures = measure(copy));
    });
    return figures;
  };
  FailureOr<Figures> wary = tryWith(false);
  if (failed(wary))
    return failure();
  if (enough && enough->isAssuredBy(*wary))
    return false;
  FailureOr<Figures> trusting = tryWith(true);
  if (failed(trusting))
    return failure();
  return findMeanGainDb(*wary, *trusting) >=
         (wary->judgedDb < kSwampedDb ? -kLeastGainDb : kLeastGainDb);
}

} // namespace qopt
