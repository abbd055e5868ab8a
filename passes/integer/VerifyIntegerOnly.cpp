#include "dialects/qnn/Graph.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/RangeAnalysis.h"
#include "dialects/qnn/Recipe.h"
#include "passes/integer/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_VERIFYINTEGERONLYPASS
#include "passes/integer/Passes.h.inc"

namespace {
bool castsBetweenFloats(Operation *op) {
  return isa<qnn::CastOp>(op) && qnn::isReal(op->getOperand(0)) &&
         qnn::isReal(op->getResult(0));
}

bool requantizesInFloat(Operation *op) {
  if (!qnn::RangeAnalysis::appliesTo(op))
    return false;
  if (auto layer = dyn_cast<qnn::ContractionOpInterface>(op))
    return layer.getBias() || !qnn::returnsAccumulator(layer);
  switch (qnn::getQuantizationRule(op)) {
  case qnn::QuantizationRule::Rescales:
    return !qnn::averagesInIntegers(op);
  case qnn::QuantizationRule::AlignsInputs:
    return !qnn::hasAlignedScales(op);
  default:
    return isa<qnn::RequantizeOp>(op);
  }
}

class IntegerVerifier {
public:
  IntegerVerifier(Block &body, bool allowRestored)
      : body(body), data(qnn::findDataDependent(body)),
        allowRestored(allowRestored) {}

  LogicalResult run() {
    for (Operation &op : body.without_terminator())
      if (failed(verifyArithmetic(&op)) || failed(verifyRange(&op)))
        return failure();
    if (numRestored > 0)
      emitWarning(UnknownLoc::get(body.getParentOp()->getContext()))
          << "the ops that are restored to float (" << numRestored
          << ") may give other bits on other machines";
    return success();
  }

private:
  bool isRestored(Operation *op) const {
    return allowRestored && qnn::isRestored(op);
  }

  /// Whether a float tensor comes from outside the integers.
  bool isSource(Value value) const {
    Operation *op = value.getDefiningOp();
    return !op || !data.contains(value) || isRestored(op) ||
           (castsBetweenFloats(op) && isSource(op->getOperand(0)));
  }

  /// Whether it only leaves them.
  bool isSink(Value value) const {
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      return isa<func::ReturnOp, qnn::ShapeOfOp>(user) || isRestored(user) ||
             (castsBetweenFloats(user) && isSink(user->getResult(0)));
    });
  }

  bool computesInFloat(Operation *op) const {
    if (isa<qnn::QuantizeOp>(op))
      return !isSource(op->getOperand(0));
    if (isa<qnn::DequantizeOp>(op))
      return !isSink(op->getResult(0));
    if (castsBetweenFloats(op))
      return !isSource(op->getOperand(0)) && !isSink(op->getResult(0));
    return llvm::any_of(
        llvm::concat<Value>(op->getOperands(), op->getResults()),
        [&](Value value) {
          return qnn::isReal(value) && data.contains(value);
        });
  }

  LogicalResult verifyArithmetic(Operation *op) {
    if (!isa<qnn::ShapeInferenceOpInterface>(op))
      return op->emitOpError("is no qnn op, so nothing is proven of it");
    if (!data.contains(op->getResult(0)))
      return success();
    if (requantizesInFloat(op))
      return op->emitOpError("changes scale in f32");
    if (!computesInFloat(op))
      return success();
    if (!isRestored(op))
      return op->emitOpError("computes in float");
    ++numRestored;
    return success();
  }

  LogicalResult verifyRange(Operation *op) {
    if (!qnn::RangeAnalysis::appliesTo(op))
      return success();
    qnn::StoredRange range = ranges.prove(op);
    if (!range.fits(op->getResult(0).getType()))
      return op->emitOpError()
             << "may overflow: its result can reach " << range.getMagnitude();
    if (!qnn::hasRoomForInnerSums(op))
      return op->emitOpError("may overflow: it averages too many values");
    ranges.record(op->getResult(0), range);
    return success();
  }

  Block &body;
  DenseSet<Value> data;
  qnn::RangeAnalysis ranges;
  bool allowRestored;
  int numRestored = 0;
};

struct VerifyIntegerOnlyPass final
    : impl::VerifyIntegerOnlyPassBase<VerifyIntegerOnlyPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &body : function)
        if (failed(IntegerVerifier(body, allowRestored).run()))
          return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace qopt
