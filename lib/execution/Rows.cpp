// Shapes tell most of it. The model is specialized for two numbers of rows, and
// each tensor may grow along one axis, in proportion. What they cannot tell is
// whether an op that keeps that axis works along it, as a softmax may.

#include "lib/execution/Rows.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnOps.h"
#include "lib/execution/Signature.h"

#include "llvm/Support/FileSystem.h"

using namespace mlir;

namespace qopt {

static constexpr int64_t kFewRows = 5;
/// For the largest tensor of a batch.
static constexpr int64_t kPieceBytes = 32 << 20;

static ArrayRef<int64_t> getSizes(Value value) {
  return qnn::getTensorType(value).getShape();
}

/// Whether the rows on `axis` of `operand` reach `resultAxis` of its user's
/// `result` unmixed and in order.
static bool keepsRowsApart(OpOperand &operand, int64_t axis, Value result,
                           int64_t resultAxis) {
  Operation *op = operand.getOwner();
  ArrayRef<int64_t> from = getSizes(operand.get()), to = getSizes(result);
  if (isa<qnn::ReshapeOp>(op))
    return countElements(from.take_front(axis)) ==
           countElements(to.take_front(resultAxis));
  if (from[axis] != to[resultAxis])
    return false;
  if (isa<qnn::WindowOpInterface>(op))
    return operand.getOperandNumber() == 0 && axis == 0;
  if (isa<qnn::GatherOp, qnn::GatherElementsOp, qnn::GatherNdOp>(op) &&
      operand.getOperandNumber() == 1)
    return true;
  if (isa<qnn::RecurrentOp>(op))
    return resultAxis == 1;
  if (isa<qnn::GridSampleOp>(op))
    return axis == 0;
  if (isa<qnn::ScatterNdOp, qnn::RoiAlignOp>(op) ||
      op->hasTrait<qnn::ControlsFlow>())
    return false;
  if (auto gather = dyn_cast<qnn::GatherNdOp>(op))
    return axis < static_cast<int64_t>(gather.getBatchDims());
  if (auto norm = dyn_cast<qnn::LayerNormOp>(op))
    return axis < static_cast<int64_t>(norm.getAxis());
  if (auto pad = dyn_cast<qnn::PadOp>(op))
    return pad.getLow()[axis] == 0;
  // These often list an axis that they leave as it is.
  if (auto resize = dyn_cast<qnn::ResizeOp>(op); resize && !resize.getRegion())
    return true;
  if (auto extend = dyn_cast<qnn::ExtendOp>(op)) {
    ElementsAttr amounts = qnn::getConstant(extend.getAmounts());
    const int64_t *listed = llvm::find(extend.getAxes(), axis);
    return listed == extend.getAxes().end() ||
           (amounts && qnn::ElementsView<int64_t>(
                           amounts)[listed - extend.getAxes().begin()] == 0);
  }
  if (auto along = op->getAttrOfType<IntegerAttr>("axis"))
    return along.getInt() != axis;
  auto along = op->getAttrOfType<DenseI64ArrayAttr>("axes");
  return !along || !llvm::is_contained(along.asArrayRef(), axis);
}

namespace {
/// Follows the rows through two copies of a function, op by op.
class RowTracker {
public:
  explicit RowTracker(int64_t manyRows) : manyRows(manyRows) {}

  /// The bytes that a row takes in the largest tensor, if all rows stay apart.
  std::optional<int64_t> track(func::FuncOp few, func::FuncOp many) {
    for (auto [a, b] : llvm::zip(few.getArguments(), many.getArguments()))
      if (!findAxis(a, b))
        return std::nullopt;
    if (!llvm::equal(few.front().without_terminator(),
                     many.front().without_terminator(),
                     [&](Operation &a, Operation &b) { return visit(&a, &b); }))
      return std::nullopt;
    for (Value result : few.front().getTerminator()->getOperands())
      if (axes.lookup_or(result, -1) != 0)
        return std::nullopt;
    return rowBytes;
  }

private:
  /// Fails unless the sizes are equal, or in proportion on one axis.
  bool findAxis(Value few, Value many) {
    ShapedType type = qnn::getTensorType(few);
    if (!type.hasStaticShape() || !qnn::getTensorType(many).hasStaticShape() ||
        getSizes(few).size() != getSizes(many).size())
      return false;
    for (auto [axis, a, b] : llvm::enumerate(getSizes(few), getSizes(many)))
      if (a != b &&
          (a * manyRows != b * kFewRows || !axes.try_emplace(few, axis).second))
        return false;
    // Sums take four bytes, whatever is stored.
    if (axes.contains(few))
      rowBytes = std::max(rowBytes, 4 * type.getNumElements() / kFewRows);
    return true;
  }

  bool visit(Operation *op, Operation *twin) {
    return op->getName() == twin->getName() && op->getNumResults() > 0 &&
           llvm::equal(
               op->getResults(), twin->getResults(),
               [&](Value few, Value many) { return visitResult(few, many); });
  }

  bool visitResult(Value result, Value twin) {
    if (!findAxis(result, twin))
      return false;
    Operation *op = result.getDefiningOp();
    int64_t axis = axes.lookup_or(result, -1);
    if (isa<qnn::ConstantOp>(op)) {
      if (qnn::getConstant(result) != qnn::getConstant(twin))
        counts.insert(result);
      return axis < 0;
    }

    auto sized = dyn_cast<qnn::SizedOpInterface>(op);
    bool readsRows = false;
    for (OpOperand &operand : op->getOpOperands()) {
      // The number of rows may shape a tensor, but must not be data.
      if (counts.contains(operand.get()) &&
          (axis < 0 || !sized ||
           !llvm::is_contained(sized.getSizeOperands(), operand.get())))
        return false;
      auto from = axes.find(operand.get());
      if (from == axes.end())
        continue;
      if (axis < 0 || !keepsRowsApart(operand, from->second, result, axis))
        return false;
      readsRows = true;
    }
    // Rows that come from no input must all be alike.
    return axis < 0 || readsRows || isa<qnn::BroadcastOp>(op) ||
           (isa<qnn::TileOp>(op) && getSizes(op->getOperand(0))[axis] == 1);
  }

  int64_t manyRows, rowBytes = 1;
  /// Where the rows are, in the tensors that have them.
  DenseMap<Value, int64_t> axes;
  /// The constants that follow from the number of rows.
  DenseSet<Value> counts;
};
} // namespace

static std::vector<TensorSpec> withRows(std::vector<TensorSpec> inputs,
                                        int64_t numRows) {
  for (TensorSpec &input : inputs)
    input.shape.front() = numRows;
  return inputs;
}

/// How many of `numRows` make a batch. All, unless they stay apart.
static int64_t choosePiece(ModuleOp model, ArrayRef<TensorSpec> inputs,
                           int64_t numRows) {
  // The model need not take the sizes that are tried here.
  ScopedDiagnosticHandler silence(model.getContext(),
                                  [](Diagnostic &) { return success(); });
  OwningOpRef<ModuleOp> few =
      cloneWithShapes(model, withRows(inputs, kFewRows));
  // All rows at once may pass the limit on a tensor's size.
  for (int64_t tried = numRows; few && tried > kFewRows; tried /= 16) {
    OwningOpRef<ModuleOp> many =
        cloneWithShapes(model, withRows(inputs, tried));
    if (!many)
      continue;
    std::optional<int64_t> rowBytes =
        RowTracker(tried).track(getEntry(*few), getEntry(*many));
    if (!rowBytes)
      break;
    // Even pieces need the least filler.
    int64_t most = std::max<int64_t>(kPieceBytes / *rowBytes, 1);
    return llvm::divideCeilSigned(numRows,
                                  llvm::divideCeilSigned(numRows, most));
  }
  return numRows;
}

std::unique_ptr<SampleStream> openInPieces(ModuleOp model, StringRef path) {
  std::vector<TensorSpec> inputs = getInputSpecs(getEntry(model));
  auto isOpen = [](const TensorSpec &input) {
    return !input.shape.empty() && input.shape.front() == kAnySize;
  };
  if (llvm::sys::fs::is_directory(path) || !llvm::all_of(inputs, isOpen))
    return nullptr;
  // The caller's own stream reports what is wrong with the file.
  auto open = [&](int64_t numRows) {
    return expectedToOptional(SampleStream::open(path,
                                                 withRows(inputs, numRows), {},
                                                 OpenBatch::AllSamples))
        .value_or(nullptr);
  };
  std::unique_ptr<SampleStream> rows = open(1);
  if (!rows || rows->getNumSamples() <= kFewRows)
    return nullptr;
  std::optional<Batch> first = expectedToOptional(rows->next());
  if (!first)
    return nullptr;
  for (auto [input, tensor] : llvm::zip(inputs, first->inputs))
    input.shape = tensor.shape;
  int64_t numRows = rows->getNumSamples();
  rows.reset();
  int64_t piece = choosePiece(model, inputs, numRows);
  return piece < numRows ? open(piece) : nullptr;
}

} // namespace qopt
