#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Sums.h"
#include "passes/train/Passes.h"

#include "mlir/Pass/PassManager.h"

#include <cmath>

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FREEZEFAKEQUANTPASS
#include "passes/train/Passes.h.inc"

namespace {
using qnn::getTensorType;
using qnn::QuantParams;

/// The axes of a tensor of `rank` along which `operand` varies.
void addVaryingAxes(Value operand, int64_t rank,
                    llvm::SetVector<int64_t> &axes) {
  for (int64_t size : llvm::reverse(getTensorType(operand).getShape()))
    if (--rank; size != 1)
      axes.insert(rank);
}

FailureOr<QuantParams> readGrid(qnn::FakeQuantOp op) {
  ElementsAttr scales = qnn::getConstant(op.getScale());
  ElementsAttr zeroPoints = qnn::getConstant(op.getZeroPoint());
  if (!scales || !zeroPoints)
    return op.emitOpError("needs a constant scale and zero point to be frozen");
  llvm::SetVector<int64_t> axes;
  addVaryingAxes(op.getScale(), op.getType().getRank(), axes);
  addVaryingAxes(op.getZeroPoint(), op.getType().getRank(), axes);
  if (axes.size() > 1 || op.getInput().getType() != op.getType() ||
      scales.empty() || zeroPoints.empty())
    return op.emitOpError("needs scales along one axis of its input at most");

  qnn::Interval limits = op.getLimits();
  QuantParams params{{},
                     {},
                     axes.empty() ? std::nullopt : std::optional(axes[0]),
                     static_cast<unsigned>(op.getBits()),
                     limits.min < 0,
                     limits.min,
                     limits.max};
  qnn::ElementsView<float> scaleAt(scales), zeroPointAt(zeroPoints);
  for (int64_t i : llvm::seq(
           std::max(scales.getNumElements(), zeroPoints.getNumElements()))) {
    float step = op.getStep(scaleAt[i]), zeroPoint = zeroPointAt[i];
    if (!(scaleAt[i] > 0) || !std::isnormal(step))
      return op.emitOpError() << "has the scale " << scaleAt[i];
    if (zeroPoint != std::round(zeroPoint) ||
        zeroPoint < static_cast<float>(limits.min) ||
        zeroPoint > static_cast<float>(limits.max))
      return op.emitOpError() << "cannot store its zero point " << zeroPoint;
    params.scales.push_back(step);
    params.zeroPoints.push_back(static_cast<int64_t>(zeroPoint));
  }
  return params;
}

LogicalResult convertToQdq(qnn::FakeQuantOp op) {
  FailureOr<QuantParams> params = readGrid(op);
  if (failed(params))
    return failure();
  OpBuilder b(op);
  Value stored = qnn::convertElements(b, op.getLoc(), op.getInput(),
                                      params->toType(b.getContext()));
  stored.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  op.replaceAllUsesWith(
      qnn::convertElements(b, op.getLoc(), stored, b.getF32Type()));
  op.erase();
  return success();
}

Value cloneOnIntegers(OpBuilder &b, Operation *op, ValueRange operands,
                      const QuantParams &params) {
  b.setInsertionPoint(op);
  Operation *clone = b.clone(*op);
  clone->setOperands(operands);
  if (auto injects = dyn_cast<qnn::RealAttributesOpInterface>(clone))
    injects.quantizeAttributes(params);
  Value result = clone->getResult(0);
  result.setType(getTensorType(result).clone(params.toType(b.getContext())));
  return result;
}

/// The least step of the roundings that `op`'s result reaches at its own size.
double findFinestStep(Operation *op) {
  double finest = INFINITY;
  llvm::SetVector<Operation *> readers(op->user_begin(), op->user_end());
  for (size_t i = 0; i < readers.size(); ++i) {
    if (auto quantize = dyn_cast<qnn::QuantizeOp>(readers[i]))
      finest = std::min(
          finest,
          *llvm::min_element(QuantParams::of(quantize.getType()).scales));
    else if (llvm::is_contained({qnn::QuantizationRule::KeepsScale,
                                 qnn::QuantizationRule::AlignsInputs,
                                 qnn::QuantizationRule::Rescales},
                                qnn::getQuantizationRule(readers[i])))
      readers.insert_range(readers[i]->getUsers());
  }
  return finest;
}

/// Rounds a layer's bias to the steps of its accumulator, if it fits there and
/// moves by no more than half a step of the result.
void addBiasInIntegers(qnn::DequantizeOp sums) {
  auto layer = sums.getInput().getDefiningOp<qnn::ContractionOpInterface>();
  auto add =
      sums->hasOneUse() ? dyn_cast<qnn::AddOp>(*sums->user_begin()) : nullptr;
  Value bias = add ? qnn::getBiasOperand(add) : nullptr;
  if (!layer || !bias || !qnn::getConstant(bias) ||
      !qnn::isChannelwise(bias, sums, layer.getAxes().result))
    return;
  QuantParams accumulator = QuantParams::of(layer.getResult()),
              own = accumulator;
  RankedTensorType type = getTensorType(bias);
  if (own.axis) {
    own.axis = *own.axis - sums.getType().getRank() + type.getRank();
    if (*own.axis < 0 || static_cast<size_t>(type.getNumElements()) !=
                             accumulator.getNumChannels())
      return;
  }
  qnn::ElementsView<float> values(qnn::getConstant(bias));
  double slack = findFinestStep(add) / 2;
  for (int64_t i : llvm::seq(type.getNumElements()))
    if (!(std::abs(values[i]) < 0x1p30 * own.getScale(i)) ||
        std::abs(std::remainder(values[i], own.getScale(i))) > slack)
      return;
  OpBuilder b(add);
  Value stored =
      qnn::convertElements(b, add.getLoc(), bias, own.toType(b.getContext()));
  Value sum = cloneOnIntegers(b, add, {layer.getResult(), stored}, accumulator);
  add.replaceAllUsesWith(
      qnn::convertElements(b, add.getLoc(), sum, b.getF32Type()));
  add.erase();
}

bool isSumOfIntegers(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<qnn::DequantizeOp>(op) ||
         (isa_and_present<qnn::AddOp, qnn::SubOp>(op) && value.hasOneUse() &&
          !op->hasAttr(qnn::kFloatReasonAttr) &&
          llvm::all_of(op->getOperands(), isSumOfIntegers));
}

/// Whether it gives the same on rounded operands, and gains from that.
bool selectsIntegers(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<qnn::ReluOp, qnn::ClipOp, qnn::ConcatOp>(op) &&
         value.hasOneUse() && !op->hasAttr(qnn::kFloatReasonAttr) &&
         llvm::any_of(op->getOperands(), [](Value operand) {
           return isSumOfIntegers(operand) || selectsIntegers(operand);
         });
}

Value buildIntegerSum(OpBuilder &b, Value value, const QuantParams &params) {
  Operation *op = value.getDefiningOp();
  if (isa<qnn::DequantizeOp>(op))
    return op->getOperand(0);
  auto terms = llvm::map_to_vector(op->getOperands(), [&](Value term) {
    return buildIntegerSum(b, term, getSumParams(params));
  });
  return cloneOnIntegers(b, op, terms, params);
}

/// `value` in `params`, rounded as early as gives the same result.
Value buildRounded(OpBuilder &b, Value value, const QuantParams &params) {
  Operation *op = value.getDefiningOp();
  if (selectsIntegers(value)) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return buildRounded(b, operand, params);
    });
    return cloneOnIntegers(b, op, operands, params);
  }
  if (isSumOfIntegers(value) && !isa<qnn::DequantizeOp>(op))
    return buildIntegerSum(b, value, params);
  b.setInsertionPointAfterValue(value);
  return qnn::convertElements(b, value.getLoc(), value,
                              params.toType(b.getContext()));
}

void roundEarly(qnn::QuantizeOp op) {
  Value input = op.getInput();
  if (qnn::isPerAxis(op.getType()) ||
      input.getDefiningOp<qnn::DequantizeOp>() ||
      !(isSumOfIntegers(input) || selectsIntegers(input)))
    return;
  OpBuilder b(op);
  op.replaceAllUsesWith(buildRounded(b, input, QuantParams::of(op.getType())));
}

struct FreezeFakeQuantPass final
    : impl::FreezeFakeQuantPassBase<FreezeFakeQuantPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    createFuseConstantPass()->getDependentDialects(registry);
  }

  LogicalResult runNested(std::unique_ptr<Pass> pass) {
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(std::move(pass));
    return runPipeline(pm, getOperation());
  }

  SmallVector<qnn::FakeQuantOp> findQuantizers() {
    SmallVector<qnn::FakeQuantOp> ops;
    getOperation().walk([&](qnn::FakeQuantOp op) { ops.push_back(op); });
    return ops;
  }

  /// Computes the scales and the rounded biases, but no other rounding.
  LogicalResult foldScales() {
    auto ops =
        llvm::filter_to_vector(findQuantizers(), [](qnn::FakeQuantOp op) {
          return op.getBits() <= 8;
        });
    for (qnn::FakeQuantOp op : ops) {
      OpBuilder b(op);
      op.setOperand(0,
                    UnrealizedConversionCastOp::create(
                        b, op.getLoc(), op.getInput().getType(), op.getInput())
                        .getResult(0));
    }
    if (failed(runNested(createFuseConstantPass())))
      return failure();
    for (qnn::FakeQuantOp op : ops) {
      Operation *barrier = op.getInput().getDefiningOp();
      op.setOperand(0, barrier->getOperand(0));
      barrier->erase();
    }
    return success();
  }

  LogicalResult freeze(ModuleOp module) {
    fixVariables(module);
    if (findQuantizers().empty())
      return success();
    // Folding would turn the weights of any QDQ layers into floats.
    if (failed(runNested(createFuseQdqPass())))
      return failure();
    if (failed(foldScales()) ||
        !llvm::all_of(
            findQuantizers(),
            [](qnn::FakeQuantOp op) { return succeeded(convertToQdq(op)); }) ||
        failed(runNested(createFuseQdqPass())))
      return failure();
    SmallVector<qnn::DequantizeOp> sums;
    module.walk([&](qnn::DequantizeOp op) { sums.push_back(op); });
    llvm::for_each(sums, addBiasInIntegers);
    module.walk(roundEarly);
    for (auto function : module.getOps<func::FuncOp>())
      llvm::for_each(function.getBody(), qnn::eraseDeadOps);
    return runNested(createFuseConstantPass());
  }

  void runOnOperation() override {
    if (failed(freeze(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
