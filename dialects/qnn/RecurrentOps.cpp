#include "dialects/qnn/Cells.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::qnn {

const Cell *findCell(ArrayRef<int64_t> weights) {
  for (const Cell *cell : {&kLstm, &kGru, &kRnn})
    if (weights.size() == 2 && weights[1] > 0 &&
        weights[0] == cell->gates * weights[1])
      return cell;
  return nullptr;
}

const GateFunction *findGateFunction(StringRef name) {
  static constexpr GateFunction kFunctions[] = {
      {"Affine", 2, 1, 0,
       [](Number x, double alpha, double beta) { return x * alpha + beta; }},
      {"Elu", 1, 1, 0,
       [](Number x, double alpha, double) {
         Number below = x.apply<math::ExpM1Op>() * alpha;
         return below.where(x < 0, x);
       }},
      {"HardSigmoid", 2, 0.2F, 0.5F,
       [](Number x, double alpha, double beta) {
         return (x * alpha + beta).atLeast(0).atMost(1);
       }},
      {"LeakyRelu", 1, 0.01F, 0,
       [](Number x, double alpha, double) {
         Number below = x * alpha;
         return below.where(x < 0, x);
       }},
      {"Relu", 0, 0, 0, [](Number x, double, double) { return x.atLeast(0); }},
      {"ScaledTanh", 2, 1, 1,
       [](Number x, double alpha, double beta) {
         return (x * beta).apply<math::TanhOp>() * alpha;
       }},
      // This takes fewer instructions than an exponential.
      {"Sigmoid", 0, 0, 0,
       [](Number x, double, double) {
         return (x * 0.5).apply<math::TanhOp>() * 0.5 + 0.5;
       }},
      {"Softplus", 0, 0, 0,
       [](Number x, double, double) {
         Number decay = (-x.apply<math::AbsFOp>()).apply<math::ExpOp>();
         Number bend = decay.apply<math::Log1pOp>();
         return x.atLeast(0) + bend;
       }},
      {"Softsign", 0, 0, 0,
       [](Number x, double, double) {
         return x / (x.apply<math::AbsFOp>() + 1);
       }},
      {"Tanh", 0, 0, 0,
       [](Number x, double, double) { return x.apply<math::TanhOp>(); }},
      {"ThresholdedRelu", 1, 1, 0,
       [](Number x, double alpha, double) { return x.where(x > alpha, 0); }},
  };
  const GateFunction *found =
      llvm::find_if(kFunctions, [&](const GateFunction &function) {
        return function.name.equals_insensitive(name);
      });
  return found == std::end(kFunctions) ? nullptr : found;
}

FailureOr<Shape> RecurrentOp::inferShape() {
  ArrayRef<int64_t> weights = getWeights().getType().getShape();
  const Cell *cell = findCell(weights);
  if (!cell)
    return emitOpError() << "cannot have recurrent weights of shape "
                         << formatShape(weights);
  Shape shape(getGates().getType().getShape());
  auto check = [&](Value operand, StringRef name, ArrayRef<int64_t> expected) {
    if (!operand || succeeded(verifyCompatibleShape(
                        getTensorType(operand).getShape(), expected)))
      return true;
    emitOpError() << "has " << name << " of shape "
                  << formatShape(getTensorType(operand).getShape())
                  << ", expected " << formatShape(expected);
    return false;
  };
  if (!check(getGates(), "gates", {shape[0], shape[1], weights[0]}) ||
      !check(getInitial(), "states", {cell->states, shape[1], weights[1]}) ||
      !check(getLengths(), "lengths", shape[1]) ||
      !check(getDiagonal(), "a diagonal", cell->diagonals * weights[1]))
    return failure();
  if (!ShapedType::isDynamic(shape[0]))
    shape[0] += cell->states;
  shape[2] = weights[1];
  return shape;
}

LogicalResult RecurrentOp::verify() {
  const Cell *cell = findCell(getWeights().getType().getShape());
  if (!cell ||
      !llvm::all_equal({cell->activations, getAlphasAttr().getSize(),
                        getBetasAttr().getSize(),
                        static_cast<int64_t>(getActivations().size())}))
    return emitOpError("has the wrong number of activations");
  for (StringRef name : getActivations().getAsValueRange<StringAttr>())
    if (!findGateFunction(name))
      return emitOpError() << "has the unknown activation '" << name << "'";
  if (!isQuantized(getWeights().getType()))
    return success();
  QuantParams params = QuantParams::of(getWeights());
  if (params.width != 8 || !params.isSymmetric() ||
      params.axis.value_or(0) != 0)
    return emitOpError("needs symmetric int8 weights, with scales by row");
  return success();
}

} // namespace qopt::qnn
