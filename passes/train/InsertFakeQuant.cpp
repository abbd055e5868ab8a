// The quantizer runs on a copy of the function, and each op then follows its
// twin there. So the simulation has no plan of its own to keep in step.

#include "passes/prepare/Passes.h"
#include "passes/quantize/Embedding.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Plan.h"
#include "passes/quantize/Weights.h"
#include "passes/train/Quantizers.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INSERTFAKEQUANTPASS
#include "passes/train/Passes.h.inc"

namespace {
using qnn::QuantParams;
using train::Expr;

class Simulator {
public:
  Simulator(func::FuncOp function, const InsertFakeQuantPassOptions &options)
      : body(function.front()), options(options),
        plan(body, /*withFallbacks=*/true), copy(function.clone(mapping)),
        b(function.getLoc(), function.getContext()), quantizers(options) {}

  LogicalResult run() {
    auto quantized = quantizeBeside(copy->front());
    if (failed(quantized))
      return failure();
    integers = std::move(*quantized);
    SmallVector<Operation *> ops(llvm::make_pointer_range(body));
    for (Operation *op : ops)
      if (!biasAdds.contains(op) && failed(follow(op)))
        return failure();
    for (Operation &op : body)
      op.removeDiscardableAttr(qnn::kRoundedAttr);
    qnn::eraseDeadOps(body);
    quantizeEmbeddings(body, plan);
    qnn::eraseDeadOps(body);
    return success();
  }

private:
  /// The op in integers, or else with the operands that it reads in float.
  Operation *findTwin(Operation *op) const {
    Operation *twin = mapping.lookup(op);
    Value integer = op->getNumResults() == 1
                        ? integers.lookup(twin->getResult(0))
                        : nullptr;
    return integer ? integer.getDefiningOp() : twin;
  }

  LogicalResult follow(Operation *op) {
    Operation *twin = findTwin(op);
    b.setLoc(op->getLoc());
    if (Attribute reason = twin->getDiscardableAttr(qnn::kFloatReasonAttr))
      op->setDiscardableAttr(qnn::kFloatReasonAttr, reason);
    for (auto [use, read] : llvm::zip(op->getOpOperands(), twin->getOperands()))
      if (read != mapping.lookupOrNull(use.get()) &&
          failed(roundOperand(use, read)))
        return failure();
    if (twin == mapping.lookup(op))
      return success();
    if (auto layer = dyn_cast<qnn::ContractionOpInterface>(op)) {
      if (qnn::hasFilters(layer))
        simulateFilters(layer, cast<qnn::ContractionOpInterface>(twin));
      return success();
    }
    Value result = op->getResult(0), stored = twin->getResult(0);
    if (QuantParams::of(stored).isAccumulator() || staysOnGrid(op))
      return success();
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    Value rounded = round(result, stored);
    for (OpOperand *use : uses)
      if (rounded)
        use->set(rounded);
    return success(rounded != nullptr);
  }

  bool staysOnGrid(Operation *op) const {
    auto injects = dyn_cast<qnn::RealAttributesOpInterface>(op);
    return qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale &&
           !absorbing.contains(op) && !isa<qnn::ClipOp>(op) &&
           (!injects || injects.getInjectedValue() == 0);
  }

  LogicalResult roundOperand(OpOperand &use, Value read) {
    if (auto dequantize = read.getDefiningOp<qnn::DequantizeOp>())
      read = dequantize.getInput();
    if (!read.getDefiningOp<qnn::QuantizeOp>())
      return success();
    Value &rounded = simulated[read];
    if (!rounded && !(rounded = round(use.get(), read)))
      return failure();
    use.set(rounded);
    return success();
  }

  /// `value` on the grid of `stored`, unless its only reader can round in its
  /// place. Null after an error.
  Value round(Value value, Value stored) {
    Operation *reader = qnn::getOnlyReader(value);
    if (isa_and_present<qnn::ReluOp, qnn::ClipOp, qnn::ConcatOp>(reader) &&
        getElementTypeOrSelf(findTwin(reader)->getResult(0)) ==
            getElementTypeOrSelf(stored)) {
      absorbing.insert(reader);
      return value;
    }
    QuantParams params = QuantParams::of(stored);
    if (params.width > 8) {
      emitError(value.getLoc(), "fake quantization takes up to 8 bits");
      return nullptr;
    }
    b.setInsertionPointAfterValue(value);
    bool isSymmetric = qnn::Recipe::of(value).isSymmetric();
    return quantizers
        .roundActivation({b, value}, params, isSymmetric,
                         quantizers.claimName(findName(value)))
        .value;
  }

  /// A change of layout has no name of its own, so it takes its input's.
  static StringRef findName(Value value) {
    if (StringAttr name = qnn::getTensorName(value))
      return name;
    Operation *op = value.getDefiningOp();
    return op && qnn::getQuantizationRule(op) ==
                       qnn::QuantizationRule::KeepsScale
               ? findName(op->getOperand(0))
               : "tensor";
  }

  /// Each float weight moves as little as makes it round to its stored value.
  std::vector<float> findShadows(Value real, Value stored) const {
    const double kSlack = 0.4;
    RankedTensorType type = qnn::getTensorType(real);
    QuantParams params = QuantParams::of(stored);
    int64_t stride = ShapedType::getNumElements(
        type.getShape().drop_front(params.axis.value_or(-1) + 1));
    qnn::ElementsView<float> reals(qnn::getConstant(real));
    qnn::ElementsView<int8_t> steps(qnn::getConstant(stored));
    auto largest = static_cast<double>(params.max);
    std::vector<float> shadows;
    for (int64_t i : llvm::seq(type.getNumElements())) {
      double scale = params.getScale(i / stride % params.getNumChannels());
      double shadow =
          std::clamp(reals[i] / scale, steps[i] - kSlack, steps[i] + kSlack);
      shadow = std::clamp(shadow, -largest, largest);
      shadows.push_back(
          options.powerOfTwo ? reals[i] : static_cast<float>(shadow * scale));
    }
    return shadows;
  }

  /// For each scale, the share of the accumulator's room that its bias takes.
  SmallVector<double> measureBias(qnn::AddOp add, size_t numScales) const {
    SmallVector<double> shares(numScales);
    if (!add)
      return shares;
    ElementsAttr stored = qnn::getConstant(findTwin(add)->getOperand(1));
    qnn::ElementsView<int32_t> steps(stored);
    for (int64_t i : llvm::seq(stored.getNumElements())) {
      double &share = shares[i % numScales];
      share = std::max(share, std::abs(steps[i] / kHalfRange));
    }
    return shares;
  }

  void simulateFilters(qnn::ContractionOpInterface layer,
                       qnn::ContractionOpInterface twin) {
    b.setInsertionPoint(layer);
    Value output = qnn::findLayerOutput(layer);
    StringRef name = output ? qnn::getTensorName(output).strref() : "layer";
    ArrayRef<int64_t> shape = qnn::getTensorType(layer.getWeights()).getShape();
    QuantParams params = QuantParams::of(twin.getWeights());
    ElementsAttr shadows = train::makeFloats(
        b, shape, findShadows(layer.getWeights(), twin.getWeights()));
    ElementsAttr steps = train::makeFloats(
        b, train::getScalesShape(params, static_cast<int64_t>(shape.size())),
        {params.scales.begin(), params.scales.end()});
    bool areFixed = limitsPairs(qnn::Recipe::of(layer.getResult()));
    std::string key = quantizers.claimName(name + "/weights");
    Expr weights = areFixed
                       ? Expr(b, qnn::createConstant(b, b.getLoc(), shadows))
                       : train::createLearned(b, key, shadows, steps);
    qnn::AddOp add = plan.getBiasAdd(layer);
    layer->setOperand(
        1, quantizers
               .roundWeights(weights, params, areFixed,
                             measureBias(add, params.getNumChannels()), key)
               .value);
    if (add)
      simulateBias(add, layer, twin, quantizers.claimName(name + "/bias"));
  }

  /// What has put `value` on its grid, if a quantizer has.
  static qnn::FakeQuantOp findQuantizer(Value value) {
    return qnn::skipSelections(value).getDefiningOp<qnn::FakeQuantOp>();
  }

  void simulateBias(qnn::AddOp add, qnn::ContractionOpInterface layer,
                    qnn::ContractionOpInterface twin, StringRef key) {
    biasAdds.insert(add);
    Value stored = findTwin(add)->getOperand(1);
    QuantParams params = QuantParams::of(stored);
    RankedTensorType type = qnn::getTensorType(stored);
    qnn::ElementsView<int32_t> steps(qnn::getConstant(stored));
    // In steps of the accumulator, about the noise that rounding adds to a sum.
    unsigned bits = std::max(QuantParams::of(twin.getInput()).width,
                             QuantParams::of(twin.getWeights()).width);
    double noise = std::ldexp(std::sqrt(twin.getReductionSize()),
                              static_cast<int>(bits) - 5);
    std::vector<float> values, units;
    for (int64_t i : llvm::seq(type.getNumElements())) {
      values.push_back(static_cast<float>(steps[i] * params.getScale(i)));
      units.push_back(static_cast<float>(noise * params.getScale(i)));
    }
    b.setInsertionPoint(add);
    Expr bias = train::createLearned(
        b, key, train::makeFloats(b, type.getShape(), values),
        train::makeFloats(b, type.getShape(), units));
    if (qnn::FakeQuantOp ofInput = findQuantizer(layer.getInput()))
      bias = train::roundBias(bias, ofInput, findQuantizer(layer.getWeights()));
    add->replaceUsesOfWith(qnn::getBiasOperand(add), bias.value);
  }

  Block &body;
  const InsertFakeQuantPassOptions &options;
  QuantizationPlan plan;
  IRMapping mapping;
  OwningOpRef<func::FuncOp> copy;
  /// Of the copy's float results, and of its rounded tensors.
  DenseMap<Value, Value> integers, simulated;
  /// The ops that round for an operand, and those that their layer has seen to.
  DenseSet<Operation *> absorbing, biasAdds;
  ImplicitLocOpBuilder b;
  train::Quantizers quantizers;
};

void buildBatchNormFolding(OpPassManager &pm) {
  pm.addPass(createFoldBatchNormPass());
  pm.addPass(createFuseConstantPass());
}

struct InsertFakeQuantPass final
    : impl::InsertFakeQuantPassBase<InsertFakeQuantPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    buildBatchNormFolding(pm);
    pm.getDependentDialects(registry);
  }

  LogicalResult insert(func::FuncOp function) {
    if (!function.getOps<qnn::FakeQuantOp>().empty())
      return emitError(function.getLoc(), "it has fake quantizers already");
    OpBuilder b(&getContext());
    for (auto layer : function.getOps<qnn::BiasOpInterface>())
      if (qnn::getConstant(layer->getOperands().back()) &&
          !layer.getBiasMutable().empty())
        qnn::detachBias(b, layer);
    if (!smoothed)
      smoothChannels(function);
    InsertFakeQuantPassOptions options;
    options.method = method;
    options.powerOfTwo = powerOfTwo;
    options.clipGradients = clipGradients;
    options.decay = decay;
    options.freezeActivations = freezeActivations;
    if (failed(Simulator(function, options).run()))
      return failure();
    qnn::forEachValue(function, qnn::removeChannelLevels);
    return success();
  }

  LogicalResult run(ModuleOp module) {
    if (powerOfTwo && method != Finetuning::Tqt)
      return emitError(module.getLoc(), "power-of-two needs the method tqt");
    if (!(decay >= 0 && decay <= 1))
      return emitError(module.getLoc(), "decay must be from 0 to 1");
    OpPassManager pm(ModuleOp::getOperationName());
    if (module.walk([](qnn::BatchNormOp) { return WalkResult::interrupt(); })
            .wasInterrupted())
      buildBatchNormFolding(pm);
    if (failed(qnn::addSchemeKeys(module, scheme, fullRangeWeights)) ||
        failed(applyTable(module, table)) || failed(runPipeline(pm, module)))
      return failure();
    return qnn::forEachGraph(
        module, [&](func::FuncOp function) { return insert(function); });
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
