#include "passes/quantize/Recurrent.h"

#include "dialects/qnn/Builders.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"

#include <cfloat>

using namespace mlir;

namespace qopt {

qnn::DenseOp findGateLayer(qnn::RecurrentOp op) {
  Value gates = op.getGates();
  if (auto bias = gates.getDefiningOp<qnn::AddOp>())
    gates = bias.getLhs();
  return gates.getDefiningOp<qnn::DenseOp>();
}

bool quantizeRecurrent(qnn::RecurrentOp op) {
  RankedTensorType type = op.getWeights().getType();
  int64_t hidden = type.getDimSize(1);
  if (!qnn::isFloatTensor(op.getWeights()) ||
      !isFiniteConstant(op.getWeights()) || hidden > qnn::kMaxInt8Products)
    return false;
  bool hasPairs = limitsPairs(qnn::Recipe::of(op.getResult()));
  qnn::ElementsView<float> values(qnn::getConstant(op.getWeights()));
  std::vector<int8_t> stored;
  SmallVector<double> scales;
  for (int64_t row : llvm::seq(type.getDimSize(0))) {
    Filter filter{{},
                  static_cast<size_t>(hidden),
                  kMaxWeight,
                  hasPairs ? Pairs::InTaps : Pairs::None};
    float scale = FLT_MIN;
    for (int64_t i : llvm::seq(hidden)) {
      filter.values.push_back(values[row * hidden + i]);
      scale = std::max(scale, std::abs(filter.values.back()) / kMaxWeight);
    }
    scale = std::max(
        scale, static_cast<float>(filter.getLargestPairSum() / kMaxPairSum));
    llvm::append_range(stored, filter.round(scale));
    scales.push_back(scale);
  }
  qnn::QuantParams params = getSymmetricParams(1, 8);
  params.zeroPoints.assign(scales.size(), 0);
  params.scales.assign(scales.begin(), scales.end());
  params.axis = 0;
  OpBuilder b(op);
  op.getWeightsMutable().assign(qnn::ConstantOp::create(
      b, op.getLoc(), type.clone(params.toType(b.getContext())),
      qnn::makeElements(type.clone(b.getI8Type()), stored)));
  return true;
}

} // namespace qopt
