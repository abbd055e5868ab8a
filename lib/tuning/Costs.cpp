// Times are counted in int8 multiply-adds. With VNNI, four of those take as
// long as one op on a float.

#include "lib/tuning/Costs.h"

#include "dialects/qnn/Graph.h"
#include "passes/quantize/InputForms.h"
#include "passes/quantize/WeightOnly.h"

using namespace mlir;

namespace qopt {

static constexpr double kFloatExtra = 3;

/// The time that `precision` adds to each multiply-add of `layer`.
static double estimateExtra(const Layer &layer, Precision precision,
                            bool forOnnx) {
  // For each element: storing and loading a float in the place of a byte, and
  // the float ops of a form before and after its products.
  constexpr double kFloatTraffic = 16, kFormInput = 64, kFormResult = 16;
  // Other runtimes make a pass over memory for each of those ops.
  double passes = forOnnx ? 6 : 1;
  auto op = dyn_cast<qnn::ContractionOpInterface>(layer.ops.front());
  if (!op || !qnn::hasFilters(op) || layer.numWeights == 0)
    return precision == Precision::TwoBytes ? 1 : kFloatExtra;
  int64_t channels =
      op.getNumGroups() *
      qnn::getTensorType(op.getWeights()).getDimSize(op.getAxes().weightsInput);
  double results = 1 / static_cast<double>(op.getReductionSize());
  double inputs = results * static_cast<double>(channels) /
                  static_cast<double>(countFilters(op));
  double traffic = layer.readsFloats ? 0 : kFloatTraffic * (inputs + results);
  if (precision == Precision::Float)
    return traffic + kFloatExtra;
  // Words take as long as two bytes on vector units, but have no use for AMX or
  // tensor cores, and double the weights' size.
  constexpr double kProductsExtra[] = {0, 0, 1, 1.5};
  return traffic + passes * (kFormInput * inputs + kFormResult * results) +
         kProductsExtra[llvm::to_underlying(precision)];
}

/// Whether a softmax, with its division deferred, is right before or after.
static bool isInAttention(Operation *product) {
  constexpr int kMaxDistance = 8;
  if (product->getOperand(0).getDefiningOp<qnn::ExpOp>())
    return true;
  Operation *op = product;
  for (int i = 0; i < kMaxDistance && op->hasOneUse(); ++i)
    if (op = *op->user_begin(); isa<qnn::ContractionOpInterface>(op))
      return false;
  return llvm::any_of(op->getUsers(), llvm::IsaPred<qnn::ReduceMaxOp>);
}

SmallVector<Precision> findCheapForms(const Layer &layer, bool forOnnx) {
  auto op = dyn_cast<qnn::ContractionOpInterface>(layer.ops.front());
  // Other runtimes have no integer convolution with a float result.
  if (!op || layer.ops.size() > 1 || (forOnnx && !isa<qnn::DenseOp>(*op)))
    return {};
  // An export has no place for a form within a recurrent operator. Nor does it
  // have words, and nor do a recurrent layer's steps.
  bool isRecurrent =
      llvm::any_of(layer.output.getUsers(), llvm::IsaPred<qnn::RecurrentOp>);
  if (forOnnx && isRecurrent)
    return {};
  qnn::Recipe recipe = qnn::Recipe::of(op.getResult());
  if (recipe.inputForm || recipe.isSymmetric() || recipe.weightBits != 8 ||
      qnn::Recipe::of(op.getInput()).activationBits != 8)
    return {};
  // Only the kernel for attention multiplies 16-bit operands.
  if (isa<qnn::MatMulOp>(*op) && !isInAttention(op))
    return {};
  SmallVector<Precision> forms;
  for (Precision form : kInputForms)
    if ((form != Precision::Words || !(forOnnx || isRecurrent)) &&
        suitsInputForm(op, static_cast<qnn::InputForm>(form)) &&
        estimateExtra(layer, form, forOnnx) <
            estimateExtra(layer, Precision::Float, forOnnx))
      forms.push_back(form);
  return forms;
}

std::vector<LayerCosts> estimateCosts(ArrayRef<Layer> all, ArrayRef<Layer> open,
                                      bool forOnnx) {
  // A float layer also costs the same whatever its size, as a share of the
  // average layer. In other runtimes, it breaks up the fusion of its neighbours
  // and needs conversions of its own.
  double overhead = (forOnnx ? kFloatExtra : 0.1) /
                    static_cast<double>(std::max<size_t>(open.size(), 1));
  double work = 1;
  for (const Layer &layer : all)
    work += layer.multiplyAdds;
  std::vector<LayerCosts> costs;
  for (const Layer &layer : open) {
    double floatExtra = estimateExtra(layer, Precision::Float, forOnnx);
    // The overhead for other runtimes stands for their traffic too.
    double floatCost =
        (forOnnx ? kFloatExtra : floatExtra) * layer.multiplyAdds / work +
        overhead;
    LayerCosts &own = costs.emplace_back();
    own[Precision::Float] = floatCost;
    for (Precision form : findCheapForms(layer, forOnnx))
      own[form] = floatCost * estimateExtra(layer, form, forOnnx) / floatExtra;
  }
  return costs;
}

} // namespace qopt
