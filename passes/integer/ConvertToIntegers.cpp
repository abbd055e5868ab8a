#include "dialects/qnn/Builders.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/IntegerRules.h"
#include "passes/integer/Passes.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Plan.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CONVERTTOINTEGERSPASS
#include "passes/integer/Passes.h.inc"

namespace {
using qnn::isReal;

/// A quantized pool requantizes in f32, so it is made a float one between
/// conversions, which then gets the integer rule.
void unfusePool(Operation *pool) {
  ImplicitLocOpBuilder b(pool->getLoc(), pool);
  RankedTensorType type = qnn::getTensorType(pool->getResult(0));
  pool->setOperand(0, qnn::convertElements(b, b.getLoc(), pool->getOperand(0),
                                           b.getF32Type()));
  qnn::changeResultType(b, pool, type.clone(b.getF32Type()), [&](Value mean) {
    return qnn::convertElements(b, b.getLoc(), mean, type.getElementType());
  });
}

/// Whether calibration saw `op` get a mask, and pick other values.
bool dropsMask(Operation *op) {
  auto isMasked = [](Value value) {
    std::optional<qnn::RealRange> range = findRange(value);
    return range && range->getMagnitude() >= integer::kLeastMask;
  };
  return isa<qnn::GlobalMaxPoolOp, qnn::MaxOp, qnn::MaxPoolOp, qnn::MinOp,
             qnn::ReduceMaxOp, qnn::ReduceMinOp>(op) &&
         qnn::getCalibratedRange(op->getResult(0)) &&
         !isMasked(op->getResult(0)) &&
         llvm::any_of(op->getOperands(), isMasked);
}

/// The tensors that only a softmax or such an op reads, through ops that keep a
/// mask a mask.
DenseSet<Value> findScores(Block &body) {
  DenseSet<Value> scores;
  auto passesOn = [&](Operation *user) {
    return isa<qnn::SoftmaxOp, qnn::ShapeOfOp>(user) || dropsMask(user) ||
           (user->getNumResults() == 1 && scores.contains(user->getResult(0)) &&
            (isa<qnn::AddOp, qnn::CastOp, qnn::ConcatOp, qnn::MaxOp,
                 qnn::WhereOp>(user) ||
             qnn::getQuantizationRule(user) ==
                 qnn::QuantizationRule::KeepsScale));
  };
  for (Operation &op : llvm::reverse(body))
    for (Value result : op.getResults())
      if (isReal(result) && llvm::all_of(result.getUsers(), passesOn))
        scores.insert(result);
  return scores;
}

/// Builds the integer form of each float op beside it, in order.
class IntegerConverter {
public:
  explicit IntegerConverter(Block &body)
      : body(body), ranges(body.getParentOp()), scores(findScores(body)),
        data(qnn::findDataDependent(body)),
        forms(body.getParentOp()->getContext()) {}

  LogicalResult run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body))) {
      forms.b.setLoc(op->getLoc());
      forms.b.setInsertionPoint(op);
      convert(op);
      if (forms.hasFailed)
        return failure();
    }
    // Only now, as `ranges` and `data` know the old values.
    for (auto [old, replacement] : replacements)
      old.replaceAllUsesWith(replacement);
    qnn::eraseDeadOps(body);
    // A tight clip on an output would only cut off what calibration missed.
    for (qnn::DequantizeOp output : body.getOps<qnn::DequantizeOp>())
      if (Operation *last = output.getInput().getDefiningOp();
          last && last->hasOneUse())
        last->removeDiscardableAttr(qnn::kRangeAttr);
    return success();
  }

private:
  void convert(Operation *op) {
    if (auto dequantize = dyn_cast<qnn::DequantizeOp>(op))
      return forms.set(dequantize, {dequantize.getInput(),
                                    getProvenMagnitude(dequantize.getInput())});
    if (isa<qnn::QuantizeOp>(op)) {
      Value real = op->getOperand(0), stored = op->getResult(0);
      if (forms.contains(real))
        replacements.emplace_back(
            stored, forms.getAs(real, qnn::QuantParams::of(stored)));
      return;
    }
    if (isa<qnn::ShapeOfOp>(op)) {
      if (forms.contains(op->getOperand(0)))
        op->setOperand(0, forms.get(op->getOperand(0)));
      return;
    }
    if (!isa<qnn::QuantizableOpInterface>(op))
      return keepFloat(op);
    // The others, such as a resize's factors, are sizes.
    auto sized = dyn_cast<qnn::SizedOpInterface>(op);
    OperandRange inputs =
        sized ? op->getOperands().take_front() : op->getOperands();
    if (!data.contains(op->getResult(0)) ||
        !(llvm::any_of(op->getResults(), isReal) ||
          llvm::any_of(inputs, isReal)))
      return;
    if (qnn::isRestored(op) || castsFloatInput(op))
      return keepFloat(op);
    convertByRule(op);
  }

  bool castsFloatInput(Operation *op) const {
    return isa<qnn::CastOp>(op) && isReal(op->getResult(0)) &&
           isReal(op->getOperand(0)) && !forms.contains(op->getOperand(0));
  }

  void convertByRule(Operation *op) {
    for (Value result : op->getResults()) {
      std::optional<qnn::RealRange> seen = qnn::getCalibratedRange(result);
      if (seen && !seen->isFinite() && !scores.contains(result) &&
          qnn::getQuantizationRule(op) != qnn::QuantizationRule::KeepsScale) {
        forms.fail(result)
            << "reaches infinity or NaN, which integers cannot hold";
        return;
      }
    }
    // Tables and masks are for ops with one result.
    Value result = op->getResult(0);
    bool isUnary = forms.functions.add(op);
    if (isUnary && llvm::any_of(op->getOperands(), [&](Value operand) {
          return forms.isTabulated(operand);
        }))
      return forms.setTabulated(result);

    bool masks =
        dropsMask(op) || (scores.contains(result) &&
                          isa<qnn::AddOp, qnn::ConcatOp, qnn::ExtendOp,
                              qnn::MaxOp, qnn::PadOp, qnn::WhereOp>(op));
    SmallVector<integer::Form, 1> converted =
        integer::applyRule(forms, op, masks);
    if (converted.empty())
      return isUnary ? forms.setTabulated(result) : refuse(op);
    for (auto [old, form] : llvm::zip_equal(op->getResults(), converted))
      record(old, form);
  }

  void record(OpResult result, integer::Form form) {
    Operation *op = result.getOwner();
    if (!isReal(result)) {
      integer::copyIdentity(result, form.stored);
      replacements.emplace_back(result, form.stored);
      return;
    }
    // Calibration may have seen no mask, so it sets no limit for scores.
    bool isCut = !scores.contains(result) || isa<qnn::MulOp>(op);
    isCut ? forms.set(result, form) : forms.setUncut(result, form);
    if (!isa<qnn::CastOp>(op) || !isReal(op->getOperand(0)))
      integer::copyIdentity(result, form.stored, isCut);
  }

  void refuse(Operation *op) {
    InFlightDiagnostic error = forms.fail(op->getResult(0));
    error << "comes from '" << op->getName().stripDialect()
          << "', which has no integer rule";
    auto reason = op->getAttrOfType<StringAttr>(qnn::kFloatReasonAttr);
    if (reason && isa<qnn::ContractionOpInterface>(op))
      error << ", as " << reason.strref();
    error << "; end the graph before it with --outputs, or keep it in float "
             "with restore = true in a --config rule";
  }

  void keepFloat(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value real = operand.get();
      if (!forms.contains(real))
        continue;
      Value value = qnn::convertElements(forms.b, op->getLoc(), forms.get(real),
                                         forms.b.getF32Type());
      operand.set(forms.b.createOrFold<qnn::CastOp>(real.getType(), value));
    }
  }

  double getProvenMagnitude(Value stored) const {
    qnn::QuantParams params = qnn::QuantParams::of(stored);
    qnn::StoredRange range = ranges.lookup(stored);
    double magnitude = 0;
    for (size_t c : llvm::seq(params.getNumChannels()))
      magnitude = std::max(magnitude,
                           params.getScale(c) *
                               static_cast<double>(range.getReach(params, c)));
    return magnitude;
  }

  Block &body;
  qnn::RangeAnalysis ranges;
  DenseSet<Value> scores, data;
  integer::IntegerForms forms;
  SmallVector<std::pair<Value, Value>> replacements;
};

struct ConvertToIntegersPass final
    : impl::ConvertToIntegersPassBase<ConvertToIntegersPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<qnn::QnnDialect>();
    createFuseConstantPass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    getOperation().walk([](qnn::WindowOpInterface op) {
      if (qnn::getQuantizationRule(op) == qnn::QuantizationRule::Rescales &&
          qnn::RangeAnalysis::appliesTo(op) && !qnn::averagesInIntegers(op))
        unfusePool(op);
    });
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &body : function)
        if (failed(IntegerConverter(body).run()))
          return signalPassFailure();
  }
};
} // namespace
} // namespace qopt
