#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "passes/quantize/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using qnn::ContractionOpInterface;
using qnn::getTensorType;
using qnn::QuantParams;

int64_t getReach(Value value, const qnn::RangeAnalysis &ranges) {
  return std::max<int64_t>(
      1, ranges.lookup(value).getReach(QuantParams::of(value)));
}

/// How many input channels a part can sum, if the layer needs splitting and
/// allows it.
std::optional<int64_t> chooseChunk(ContractionOpInterface layer,
                                   const qnn::RangeAnalysis &ranges) {
  Value weights = layer.getWeights();
  int64_t channels =
      getTensorType(weights).getDimSize(layer.getAxes().weightsInput);
  bool isConstant = qnn::getConstant(weights) != nullptr;
  if (channels < 2 || layer.getNumGroups() > 1 || layer.getBias() ||
      !qnn::returnsAccumulator(layer) ||
      (!isConstant &&
       (qnn::isPerAxis(weights.getType()) || !isa<qnn::MatMulOp>(layer))))
    return std::nullopt;
  int64_t products = INT32_MAX / (getReach(layer.getInput(), ranges) *
                                  getReach(weights, ranges));
  if (!isConstant)
    products = std::min(products, qnn::kMaxInt8Products);
  else if (ranges.prove(layer).fits(layer.getResult().getType()))
    return std::nullopt;
  int64_t chunk = products / (layer.getReductionSize() / channels);
  if (chunk == 0 || chunk >= channels)
    return std::nullopt;
  return llvm::divideCeilSigned(channels,
                                llvm::divideCeilSigned(channels, chunk));
}

/// A slice op takes no per-axis scales, so a constant is cut here.
Value takePart(ImplicitLocOpBuilder &b, Value whole, int64_t axis,
               int64_t start, int64_t size) {
  ElementsAttr elements = qnn::getConstant(whole);
  if (!elements)
    return qnn::create<qnn::SliceOp>(b, b.getLoc(), whole, qnn::Shape{axis},
                                     qnn::Shape{start},
                                     qnn::Shape{start + size},
                                     /*steps=*/nullptr);
  RankedTensorType type = getTensorType(whole);
  qnn::Shape shape(type.getShape());
  int64_t length = std::exchange(shape[axis], size);
  auto stored = cast<RankedTensorType>(elements.getType()).clone(shape);
  ArrayRef<char> bytes = qnn::getRawBytes(elements);
  std::vector<char> part;
  auto stride = static_cast<int64_t>(
      qnn::getByteSize(stored.clone(ArrayRef(shape).drop_front(axis + 1))));
  // A splat has only one element's bytes.
  for (size_t row = 0; row < qnn::getByteSize(type); row += length * stride)
    for (int64_t i : llvm::seq(start * stride, (start + size) * stride))
      part.push_back(bytes[(row + i) % bytes.size()]);
  return qnn::ConstantOp::create(b, type.clone(shape),
                                 qnn::makeElements(stored, part));
}

Value coarsen(ImplicitLocOpBuilder &b, Value value, double factor) {
  QuantParams params = QuantParams::of(value);
  for (double &scale : params.scales)
    scale *= factor;
  return qnn::convertElements(b, b.getLoc(), value,
                              params.toType(b.getContext()));
}

/// Gives the users of `old` the same sum on a scale that is `factor` coarser.
/// The add of a bias moves to that scale too, so that it does not saturate.
void replaceWithCoarser(Value old, Value sum, double factor) {
  for (Operation *user :
       llvm::SetVector<Operation *>(old.user_begin(), old.user_end())) {
    ImplicitLocOpBuilder b(user->getLoc(), user);
    auto add = dyn_cast<qnn::AddOp>(user);
    if (isa<qnn::DequantizeOp, qnn::RequantizeOp>(user)) {
      user->setOperand(0, sum);
    } else if (add && add.getType() == old.getType() && old.hasOneUse() &&
               qnn::hasAlignedScales(add)) {
      Value other = add.getLhs() == old ? add.getRhs() : add.getLhs();
      Value next =
          qnn::AddOp::create(b, sum.getType(), sum, coarsen(b, other, factor));
      qnn::moveIdentity(add, next);
      replaceWithCoarser(add, next, factor);
      add.erase();
    } else {
      user->replaceUsesOfWith(
          old, qnn::convertElements(b, b.getLoc(), sum,
                                    getTensorType(old).getElementType()));
    }
  }
}

void split(ContractionOpInterface layer, int64_t chunk) {
  ImplicitLocOpBuilder b(layer.getLoc(), layer);
  qnn::ContractionAxes axes = layer.getAxes();
  int64_t channels =
      getTensorType(layer.getWeights()).getDimSize(axes.weightsInput);
  // With room for one more part, which may be a bias.
  auto factor = static_cast<double>(
      llvm::NextPowerOf2(llvm::divideCeilSigned(channels, chunk)));
  Value sum;
  for (int64_t start = 0; start < channels; start += chunk) {
    int64_t size = std::min(chunk, channels - start);
    Value input = takePart(b, layer.getInput(), axes.input, start, size);
    Value weights =
        takePart(b, layer.getWeights(), axes.weightsInput, start, size);
    Operation *part = b.clone(*layer);
    part->setOperands({input, weights});
    part->setDiscardableAttrs(b.getDictionaryAttr({}));
    Value term = coarsen(b, part->getResult(0), factor);
    sum = sum ? qnn::AddOp::create(b, term.getType(), sum, term) : term;
  }
  qnn::moveIdentity(layer.getResult(), sum);
  replaceWithCoarser(layer.getResult(), sum, factor);
  layer.erase();
}

struct SplitReductionsPass final
    : impl::SplitReductionsPassBase<SplitReductionsPass> {
  void runOnOperation() override {
    // Splitting changes the rounding of sums, so only weights are relied on.
    qnn::RangeAnalysis ranges;
    getOperation().walk([&](qnn::ConstantOp op) { ranges.record(op); });
    SmallVector<std::pair<ContractionOpInterface, int64_t>> splits;
    getOperation().walk([&](ContractionOpInterface layer) {
      if (!qnn::RangeAnalysis::appliesTo(layer))
        return;
      if (std::optional<int64_t> chunk = chooseChunk(layer, ranges))
        splits.emplace_back(layer, *chunk);
    });
    llvm::SetVector<Block *> changed;
    for (auto [layer, chunk] : splits) {
      changed.insert(layer->getBlock());
      split(layer, chunk);
    }
    for (Block *body : changed)
      qnn::eraseDeadOps(*body);
  }
};
} // namespace
} // namespace qopt
