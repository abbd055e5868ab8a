#include "dialects/qnn/Builders.h"
#include "dialects/qnn/FoundSizes.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/PredictNoise.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_RAISEFRAGILELAYERSPASS
#include "passes/quantize/Passes.h.inc"

namespace {
using LayerOp = qnn::ContractionOpInterface;

bool movesValues(Operation *op) {
  return op &&
         (qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale ||
          isa<qnn::SliceOp, qnn::CastOp, qnn::BroadcastOp>(op));
}

/// Also looks through the multiply that smoothing puts before a layer.
Value skipMovements(Value value) {
  Operation *op = value.getDefiningOp();
  bool scales =
      isa_and_present<qnn::MulOp>(op) && qnn::getConstant(op->getOperand(1));
  return scales || movesValues(op) ? skipMovements(op->getOperand(0)) : value;
}

bool holdsInput(Value value) {
  value = skipMovements(value);
  auto concat = value.getDefiningOp<qnn::ConcatOp>();
  return concat ? llvm::any_of(concat.getInputs(), holdsInput)
                : isa<BlockArgument>(value);
}

/// Whether the result's scale no longer follows from that of the operands.
bool normalizes(Operation *op) {
  return isa<qnn::SoftmaxOp, qnn::LayerNormOp, qnn::ExpOp, qnn::SigmoidOp,
             qnn::SoftplusOp, qnn::TanhOp, qnn::ErfOp>(op);
}

/// Whether a tanh or a sigmoid has much room for values that were never seen.
bool fallsShortOfBounds(Operation *op) {
  constexpr double kMostOfIt = 0.95;
  std::optional<qnn::RealRange> seen = findRange(op->getResult(0));
  return seen && isa<qnn::TanhOp, qnn::SigmoidOp>(op) &&
         (seen->max < kMostOfIt ||
          (isa<qnn::TanhOp>(op) && seen->min > -kMostOfIt));
}

/// The nearest layers that `value` is computed from, on their own scale.
SmallVector<LayerOp> findSourceLayers(Value value) {
  SmallVector<LayerOp> layers;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || !qnn::isFloatTensor(sources[i]) || normalizes(op) ||
        isa<qnn::SinOp, qnn::CosOp, qnn::LogOp>(op))
      continue;
    if (auto layer = dyn_cast<LayerOp>(op))
      layers.push_back(layer);
    else
      sources.insert_range(op->getOperands());
  }
  return layers;
}

bool hasFarNarrowerPart(qnn::ConcatOp concat) {
  std::optional<qnn::RealRange> whole = findRange(concat);
  return whole && llvm::any_of(concat.getInputs(), [&](Value part) {
           return !qnn::getConstant(part) &&
                  isFarNarrower(findRange(part).value_or(*whole), *whole);
         });
}

/// Whether the bias spans over three quarters of the result's range.
bool hasOverwhelmingBias(LayerOp layer) {
  qnn::AddOp add = qnn::findBiasAdd(layer);
  Value bias = add ? qnn::getBiasOperand(add) : layer.getBias();
  std::optional<qnn::RealRange> range =
      qnn::getCalibratedRange(add ? add.getResult() : layer.getResult());
  if (!bias || !qnn::getConstant(bias) || !range)
    return false;
  auto getSpan = [](qnn::RealRange ends) {
    return double{std::max(ends.max, 0.0F)} - std::min(ends.min, 0.0F);
  };
  return 4 * getSpan(measureRange(qnn::getConstant(bias))) >
         3 * getSpan(*range);
}

class FragileLayers {
public:
  explicit FragileLayers(Block &body) : body(body), plan(body, true) {}

  void run() {
    findInputs();
    findShared();
    checkFoundSizes();
    for (Operation &op : body) {
      if (isa<qnn::SinOp, qnn::CosOp>(op))
        checkAngles(op.getOperand(0));
      else if (isa<qnn::LogOp>(op))
        checkLogarithm(op.getOperand(0));
      else if (auto layer = dyn_cast<LayerOp>(op))
        checkOperands(layer);
    }
  }

private:
  void raise(LayerOp layer, StringRef reason) {
    if (plan.getFloatReason(layer).empty() && raised.insert(layer).second)
      setFallback(layer, reason);
  }

  /// Follows the real inputs, and those of them that never changed.
  void findInputs() {
    DenseSet<Value> varied;
    for (Value input : body.getArguments()) {
      if (isa<FloatType>(getElementTypeOrSelf(input)))
        fromReals.insert(input);
      (isConstantInput(input) ? unseen : varied).insert(input);
    }
    for (Operation &op : body.without_terminator()) {
      auto reads = [&](const DenseSet<Value> &values) {
        return !isa<qnn::ShapeOfOp>(op) &&
               llvm::any_of(op.getOperands(), [&](Value operand) {
                 return values.contains(operand);
               });
      };
      if (reads(fromReals))
        fromReals.insert_range(op.getResults());
      if (reads(varied))
        varied.insert_range(op.getResults());
      if (!reads(unseen))
        continue;
      // The trail ends where the range is set anew, at a layer that mixes it
      // with other data, and at a factor such as a mask of ones.
      bool endsTrail =
          (normalizes(&op) && !fallsShortOfBounds(&op)) || isa<LayerOp>(op) ||
          (isa<qnn::MulOp, qnn::DivOp>(op) &&
           llvm::any_of(op.getOperands(), [&](Value operand) {
             return varied.contains(operand) && !unseen.contains(operand);
           }));
      if (!endsTrail || !reads(varied) ||
          llvm::any_of(op.getResults(), wasConstant))
        unseen.insert_range(op.getResults());
    }
  }

  /// The values that reach a layer or an output by another way than a sine, a
  /// cosine or a logarithm, as a residual stream does. Samples must judge
  /// those.
  void findShared() {
    for (Operation &op : llvm::reverse(body))
      if (isa<LayerOp>(op) || op.hasTrait<OpTrait::IsTerminator>() ||
          (!isa<qnn::SinOp, qnn::CosOp, qnn::LogOp, qnn::ShapeOfOp>(op) &&
           llvm::any_of(op.getResults(),
                        [&](Value result) { return shared.contains(result); })))
        shared.insert_range(op.getOperands());
  }

  /// A size that is rounded from a layer's results, as a duration in speech is,
  /// shifts all that follows once it is off by one. A count of what passed a
  /// test only adds or drops a doubtful entry.
  void checkFoundSizes() {
    llvm::SetVector<Value> sources;
    for (OpOperand *size : qnn::listFoundSizes(body))
      sources.insert(size->get());
    for (size_t i = 0; i < sources.size(); ++i) {
      Operation *op = sources[i].getDefiningOp();
      if (!op || getElementTypeOrSelf(sources[i]).isInteger(1) ||
          isa<qnn::ShapeOfOp, qnn::SearchOpInterface, qnn::TopKOp,
              qnn::ArgMaxOp, qnn::ArgMinOp>(op))
        continue;
      if (auto layer = dyn_cast<LayerOp>(op))
        raise(layer, "its result decides a size");
      sources.insert_range(op->getOperands());
    }
  }

  /// An error in an angle counts in full, however many turns the angle makes.
  /// Angles that come from positions alone grow with the sequence.
  void checkAngles(Value angles) {
    std::optional<qnn::RealRange> range = findRange(angles);
    bool isWide = !range || range->getMagnitude() > 2 * llvm::numbers::pi;
    for (LayerOp layer : findSourceLayers(angles))
      if ((isWide && !shared.contains(layer.getResult())) ||
          !fromReals.contains(layer.getResult()))
        raise(layer, "its result is an angle for a sine or cosine");
  }

  /// A logarithm magnifies the values that are smaller than one step.
  void checkLogarithm(Value powers) {
    std::optional<qnn::RealRange> range = findRange(powers);
    if (range && range->min * UINT8_MAX > range->max)
      return;
    constexpr StringLiteral kReason = "a logarithm needs its smallest results";
    for (LayerOp layer : findSourceLayers(powers)) {
      if (shared.contains(layer.getResult()))
        continue;
      raise(layer, kReason);
      // A filter bank only adds up powers, so they are as fragile before it.
      std::optional<qnn::RealRange> weights = findRange(layer.getWeights());
      std::optional<qnn::RealRange> input = findRange(layer.getInput());
      if (!weights || weights->min < 0 || !input || input->min < 0)
        continue;
      for (Value operand : layer->getOperands())
        for (LayerOp transform : findSourceLayers(operand))
          raise(transform, kReason);
    }
  }

  void checkOperands(LayerOp layer) {
    if (unseen.contains(layer.getInput()) ||
        unseen.contains(layer.getWeights()))
      raise(layer, "it reads an input that is the same in all samples");
    else if (qnn::hasFilters(layer))
      checkUnits(layer);
    else if (plan.getDemand(layer.getResult()).feedsSoftmax &&
             llvm::any_of(findSourceLayers(layer.getWeights()),
                          hasOverwhelmingBias))
      raise(layer, "the bias of its keys would set their scale");
  }

  /// Only an input or a concat joins channels that were never on one scale.
  void checkUnits(LayerOp layer) {
    // What rounding to four bits adds.
    constexpr double kMostNoise = 0x1p-8;
    Value source = skipMovements(layer.getInput());
    auto concat = source.getDefiningOp<qnn::ConcatOp>();
    bool isUneven = concat && hasFarNarrowerPart(concat);
    if (!isUneven && !holdsInput(source))
      return;
    std::optional<double> noise = predictNoise(layer, /*leastBits=*/8);
    if (noise ? *noise > kMostNoise : isUneven)
      raise(layer, "one scale would lose some channels of its input");
  }

  Block &body;
  QuantizationPlan plan;
  DenseSet<Value> fromReals, unseen, shared;
  DenseSet<Operation *> raised;
};

struct RaiseFragileLayersPass final
    : impl::RaiseFragileLayersPassBase<RaiseFragileLayersPass> {
  void runOnOperation() override {
    if (failed(qnn::forEachGraph(getOperation(), [](func::FuncOp function) {
          if (!qnn::Recipe::ofModel(function).integerOnly)
            FragileLayers(function.front()).run();
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
