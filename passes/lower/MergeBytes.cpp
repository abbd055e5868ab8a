#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/lower/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_MERGEBYTESPASS
#include "passes/lower/Passes.h.inc"

namespace {
/// The integer layer whose real result `value` is, or null.
qnn::ContractionOpInterface findHalf(Value value) {
  auto real = value.getDefiningOp<qnn::DequantizeOp>();
  auto layer =
      real ? real.getInput().getDefiningOp<qnn::ContractionOpInterface>()
           : nullptr;
  return layer && qnn::hasFilters(layer) && !layer.getBias() &&
                 qnn::returnsAccumulator(layer)
             ? layer
             : nullptr;
}

/// The input of the op that pads `bytes` with real zeros, if there is one.
Value skipZeros(Value bytes) {
  auto pad = bytes.getDefiningOp<qnn::PadOp>();
  auto zero = static_cast<double>(qnn::QuantParams::of(bytes).getZeroPoint());
  return pad && pad.getFill().convertToDouble() == zero ? pad.getInput()
                                                        : bytes;
}

/// The largest input magnitude with which no filter's sums can overflow.
int64_t findRoom(qnn::ContractionOpInterface layer) {
  qnn::QuantParams params = qnn::QuantParams::of(layer.getWeights());
  if (params.width != 8 || !params.isSymmetric())
    return 0;
  ElementsAttr weights = qnn::getConstant(layer.getWeights());
  qnn::ElementsView<int8_t> stored(weights);
  int64_t depth = layer.getReductionSize(), largestSum = 1;
  for (int64_t first = 0; first < weights.getNumElements(); first += depth) {
    int64_t sum = 0;
    for (int64_t i : llvm::seq(depth))
      sum += std::abs(stored[first + i]);
    largestSum = std::max(largestSum, sum);
  }
  return std::min<int64_t>(INT16_MAX, INT32_MAX / largestSum);
}

/// Words for all that the `high` bytes can hold.
Type chooseWords(qnn::QuantizeOp high, int64_t largest) {
  qnn::QuantParams bytes = qnn::QuantParams::of(high.getType());
  auto steps = static_cast<double>(std::max(bytes.max - bytes.getZeroPoint(),
                                            bytes.getZeroPoint() - bytes.min));
  auto words = qnn::QuantParams::perTensor(
      16, /*isSigned=*/true,
      static_cast<float>(bytes.getScale() * steps /
                         static_cast<double>(largest)));
  words.min = -largest;
  words.max = largest;
  return words.toType(high.getContext());
}

Operation *copyWithInput(OpBuilder &b, Operation *op, Value input,
                         Type element) {
  Operation *copy = b.clone(*op);
  copy->setOperand(0, input);
  copy->getResult(0).setType(
      qnn::getTensorType(op->getResult(0)).clone(element));
  return copy;
}

class ByteMerger {
public:
  bool merge(qnn::AddOp sum) {
    constexpr int64_t kLeastRoom = 1 << 14;
    qnn::ContractionOpInterface layer = findHalf(sum.getLhs()),
                                low = findHalf(sum.getRhs());
    qnn::QuantizeOp high = layer && low ? qnn::findHighBytes(low) : nullptr;
    if (!high || skipZeros(layer.getInput()) != high ||
        layer.getWeights() != low.getWeights() ||
        layer->getPropertiesAsAttribute() != low->getPropertiesAsAttribute())
      return false;
    int64_t room = findRoom(layer);
    if (room < kLeastRoom)
      return false;

    Type element = chooseWords(high, room);
    OpBuilder b(high);
    Value &shared = words[{high, element}];
    if (!shared)
      shared = copyWithInput(b, high, high.getInput(), element)->getResult(0);
    b.setInsertionPoint(sum);
    Value input = shared;
    if (layer.getInput() != high) {
      auto pad = cast<qnn::PadOp>(
          copyWithInput(b, layer.getInput().getDefiningOp(), input, element));
      pad.setFill(APFloat(0.0));
      input = pad;
    }
    auto whole = cast<qnn::ContractionOpInterface>(b.clone(*layer));
    whole->setOperand(0, input);
    Value sums = whole.getResult();
    sums.setType(qnn::getTensorType(sums).clone(
        qnn::getAccumulatorParams(whole).toType(b.getContext())));
    Operation *real =
        copyWithInput(b, sum.getLhs().getDefiningOp(), sums, b.getF32Type());
    qnn::moveIdentity(sum, real->getResult(0));
    sum->replaceAllUsesWith(real);
    return true;
  }

private:
  /// Layers that read one tensor share its words.
  DenseMap<std::pair<Value, Type>, Value> words;
};

struct MergeBytesPass final : impl::MergeBytesPassBase<MergeBytesPass> {
  void runOnOperation() override {
    ByteMerger merger;
    llvm::SetVector<Block *> changed;
    getOperation().walk([&](qnn::AddOp sum) {
      if (merger.merge(sum))
        changed.insert(sum->getBlock());
    });
    for (Block *body : changed)
      qnn::eraseDeadOps(*body);
  }
};
} // namespace
} // namespace qopt
