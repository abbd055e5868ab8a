#include "passes/cpu/kernels/Epilogue.h"

#include "passes/codegen/Views.h"
#include "passes/cpu/kernels/Instructions.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::cpu {

/// A longer region needs the registers that hold a tile's sums, and its copies
/// would take long to compile.
static constexpr int64_t kMaxUnrolledOps = 10;
/// The vectors that go through such a region side by side.
static constexpr size_t kMaxInterleaved = 6;
/// No instruction set has registers for more.
static constexpr int64_t kMaxTileVectors = 32;

/// Of `op(x, bound)`, replaces `value` by x and gives the constant bound.
template <typename Op>
static std::optional<int64_t> peelBound(Value &value) {
  auto op = value.getDefiningOp<Op>();
  APInt bound;
  if (!op || !matchPattern(op.getRhs(), m_ConstantInt(&bound)))
    return std::nullopt;
  value = op.getLhs();
  return bound.getSExtValue();
}

/// Packing saturates, so it can stand in for a clamp to the range of a byte.
Epilogue::Bytes Epilogue::findBytes(Value result) {
  if (auto quantize = result.getDefiningOp<kernel::QuantizeOp>())
    return {result, quantize.getMin() >= 0};
  auto truncate = result.getDefiningOp<arith::TruncIOp>();
  if (!truncate || !truncate.getIn().getType().isInteger(32))
    return {result, false};
  Value inner = truncate.getIn();
  std::optional<int64_t> max = peelBound<arith::MinSIOp>(inner);
  Value raised = inner;
  std::optional<int64_t> min = peelBound<arith::MaxSIOp>(inner);
  int64_t lowest = min >= 0 ? 0 : INT8_MIN, highest = lowest + UINT8_MAX;
  if (!min || !max || min < lowest || max > highest || max < lowest)
    return {result, false};
  return {max < highest  ? truncate.getIn()
          : min > lowest ? raised
                         : inner,
          lowest == 0};
}

Epilogue::Epilogue(Kernel &k, kernel::LayerOpInterface op)
    : k(k), op(op), output(k.open(op.getInit())),
      outputOffset(findLayout(op.getInit())->offset) {
  if (op.getYielded().getType().isInteger(8))
    bytes = findBytes(op.getYielded());
  Block &body = op.getEpilogue().front();
  for (auto [element, extra] :
       llvm::zip(body.getArguments().drop_front(), op.getExtras()))
    addOperand(element, extra);
  addOperand(op.getOldResult(), op.getInit());
  // Vectors gather 32 bits for each lane.
  for (auto lookup : body.getOps<kernel::LookupOp>()) {
    qnn::IntegerView entries(lookup.getTable(), /*isUnsigned=*/false);
    std::vector<int32_t> wide;
    for (int64_t i : llvm::seq(lookup.getTable().size()))
      wide.push_back(static_cast<int32_t>(entries[i]));
    tables[lookup] = k.addTable(wide);
  }
  if (llvm::count_if(body.without_terminator(), [](Operation &scalar) {
        return !isa<arith::ConstantOp>(scalar);
      }) > kMaxUnrolledOps)
    spilled = k.allocate(op.getSumType(), kMaxTileVectors * k.isa.lanes);
}

void Epilogue::addOperand(BlockArgument element, Value buffer) {
  if (element.use_empty())
    return;
  Sizes from = findLayout(buffer)->strides,
        to = findLayout(op.getInit())->strides;
  Sizes shape = kernel::getSizes(op.getInit());
  SmallVector<Axis> axes;
  for (size_t i : llvm::reverse(llvm::seq(shape.size() - 1))) {
    Axis axis{shape[i], from[i], to[i]};
    if (axis.extent != 1 && !axes.empty() && axis.continues(axes.back()))
      axes.back().extent *= axis.extent;
    else if (axis.extent != 1)
      axes.push_back(axis);
  }
  operands.push_back({element, k.open(buffer), axes, from.back() != 0});
}

/// Main loops know only offsets in the result, so the position follows from
/// those.
Address Epilogue::locate(const Operand &operand, Int column, Destination to,
                         int64_t row) const {
  ArrayRef<Axis> axes = operand.axes;
  Address result = to.first + (row * to.rowStride - outputOffset);
  if (operand.hasColumns && llvm::all_of(axes, [](const Axis &axis) {
        return axis.inputStride == axis.outputStride;
      }))
    return operand.first + result.index + result.offset;
  // A line can cross from one axis to the next only if they are adjacent in the
  // result.
  if (row > 0 && to.rowStride == axes.front().outputStride &&
      (axes.size() == 1 ||
       axes[1].outputStride != axes.front().extent * to.rowStride))
    return locate(operand, column, to, 0) + row * axes.front().inputStride;
  Address address = operand.hasColumns ? operand.first + column : operand.first;
  Int rest = result.index + result.offset;
  for (const Axis &axis : llvm::reverse(axes)) {
    if (axis.inputStride != 0)
      address = address + rest / axis.outputStride * axis.inputStride;
    rest = rest % axis.outputStride;
  }
  return address;
}

Value Epilogue::buildLookup(kernel::LookupOp lookup, Value indices) {
  Address table = tables.at(lookup);
  auto last = static_cast<double>(lookup.getTable().size() - 1);
  indices = arith::MinUIOp::create(k, indices, k.splat(k.getI32Type(), last));
  Value all = k.splat(k.getI1Type(), 1), zeros = k.splat(k.getI32Type(), 0);
  return vector::GatherOp::create(k, cast<VectorType>(indices.getType()),
                                  table.buffer, table.index.value, indices, all,
                                  zeros);
}

/// The 32-bit integers that saturate to the bytes of `op`.
static Value buildQuantize(Kernel &k, kernel::QuantizeOp op,
                           ValueRange operands) {
  Type f32 = k.getF32Type();
  Value y = k.createOrFold<arith::DivFOp>(operands[0], operands[1]);
  Value zeroPoint = k.createOrFold<arith::SIToFPOp>(y.getType(), operands[2]);
  // A compare and a select are one instruction on x86. NaN becomes the minimum.
  auto limit = [&](arith::CmpFPredicate isInside, int64_t bound) {
    Value shifted = k.createOrFold<arith::SubFOp>(
        k.splat(f32, static_cast<double>(bound)), zeroPoint);
    y = arith::SelectOp::create(
        k, arith::CmpFOp::create(k, isInside, y, shifted), y, shifted);
  };
  bool saturates = op.getNoOverflow() && op->hasOneUse() &&
                   isa<kernel::YieldOp>(*op->user_begin());
  int64_t lowest = op.getMin() >= 0 ? 0 : INT8_MIN;
  if (!saturates || op.getMin() > lowest)
    limit(arith::CmpFPredicate::OGT, op.getMin());
  if (!saturates || op.getMax() < lowest + UINT8_MAX)
    limit(arith::CmpFPredicate::OLT, op.getMax());
  return k.createOrFold<arith::AddIOp>(roundToIntegers(k, y), operands[2]);
}

/// Gives the 32 bits that a narrower result was cut from, or null.
Value Epilogue::evaluate(Operation *scalar, IRMapping &vectors) {
  Values inputs =
      llvm::map_to_vector(scalar->getOperands(), [&](Value operand) {
        return vectors.lookup(operand);
      });
  Value integers;
  if (auto quantize = dyn_cast<kernel::QuantizeOp>(scalar))
    integers = buildQuantize(k, quantize, inputs);
  else if (auto lookup = dyn_cast<kernel::LookupOp>(scalar))
    integers = buildLookup(lookup, inputs.front());
  if (!integers) {
    vectors.map(scalar->getResults(),
                vectorize(k, scalar, inputs, k.isa.lanes));
    return nullptr;
  }
  auto type = VectorType::get(k.isa.lanes, scalar->getResult(0).getType());
  vectors.map(scalar->getResult(0),
              type == integers.getType()
                  ? integers
                  : arith::TruncIOp::create(k, type, integers));
  return integers;
}

/// Takes all the vectors through one op after another, since each op waits for
/// the one before. A result of 8 bits is given in 32, ready to be packed.
Values Epilogue::evaluate(MutableArrayRef<IRMapping> vectors) {
  Values results(vectors.size());
  for (Operation &scalar : op.getEpilogue().front().without_terminator())
    for (auto [own, result] : llvm::zip(vectors, results))
      if (Value wide = evaluate(&scalar, own);
          &scalar == op.getYielded().getDefiningOp())
        result = wide;
  for (auto [own, result] : llvm::zip(vectors, results)) {
    Value last = own.lookup(bytes ? bytes->source : op.getYielded());
    if (!bytes || bytes->source.getType().isInteger(32))
      result = last;
    else if (!result)
      result = arith::ExtSIOp::create(
          k, VectorType::get(k.isa.lanes, k.getI32Type()), last);
  }
  return results;
}

/// Short rows are packed together.
void Epilogue::storeBytes(const Sums &integers, Destination to) {
  size_t vectors = integers.front().size(), together = kMaxRowVectors / vectors;
  for (size_t first = 0; first < integers.size(); first += together) {
    ArrayRef<Values> rows =
        ArrayRef(integers).drop_front(first).take_front(together);
    Values all;
    for (const Values &row : rows)
      llvm::append_range(all, row);
    Value packed = saturateToBytes(k, all, bytes->isUnsigned);
    for (size_t row : llvm::seq(rows.size()))
      k.store(to.first + static_cast<int64_t>(first + row) * to.rowStride,
              k.slice(packed, static_cast<int64_t>(row * vectors) * k.isa.lanes,
                      to.columns));
  }
}

void Epilogue::finishRows(const Sums &sums, Int column, Destination to) {
  int64_t lanes = k.isa.lanes;
  Sums results(sums.size());
  SmallVector<IRMapping, 0> waiting;
  size_t numDone = 0;
  auto evaluateWaiting = [&] {
    for (Value result : evaluate(waiting))
      results[numDone++ % sums.size()].push_back(result);
    waiting.clear();
  };
  for (int64_t first = 0; first < to.columns; first += lanes) {
    IRMapping vectors;
    for (int64_t row : llvm::seq<int64_t>(sums.size())) {
      for (const Operand &operand : operands) {
        if (row > 0 && llvm::all_of(operand.axes, [](const Axis &axis) {
              return axis.inputStride == 0;
            }))
          continue;
        Address from = locate(operand, column, to, row);
        vectors.map(operand.element,
                    operand.hasColumns
                        ? k.load(from + first,
                                 std::min(lanes, to.columns - first), lanes)
                        : k.loadRepeated(from, lanes));
      }
      vectors.map(op.getEpilogue().getArgument(0), sums[row][first / lanes]);
      waiting.push_back(vectors);
      if (!spilled || waiting.size() == kMaxInterleaved)
        evaluateWaiting();
    }
  }
  evaluateWaiting();
  if (bytes)
    return storeBytes(results, to);
  for (auto [row, vectors] : llvm::enumerate(results))
    for (int64_t first = 0; first < to.columns; first += lanes)
      k.store(to.first + (static_cast<int64_t>(row) * to.rowStride + first),
              k.slice(vectors[first / lanes], 0,
                      std::min(lanes, to.columns - first)));
}

void Epilogue::finishInLoop(const Sums &sums, Int column, Destination to) {
  int64_t lanes = k.isa.lanes,
          vectors = llvm::divideCeilSigned(to.columns, lanes);
  auto rows = static_cast<int64_t>(sums.size());
  assert(rows * vectors <= kMaxTileVectors && "the tile exceeds the registers");
  int64_t together = kMaxRowVectors / vectors,
          looped = rows / together * together;
  for (int64_t i : llvm::seq(looped * vectors))
    k.store(*spilled + i * lanes, sums[i / vectors][i % vectors]);
  if (looped < rows)
    finishRows(Sums(llvm::drop_begin(sums, looped)), column,
               {to.first + looped * to.rowStride, to.rowStride, to.columns});
  k.loop(rows / together, [&](Int group) {
    Sums part(together);
    for (int64_t i : llvm::seq(together * vectors))
      part[i / vectors].push_back(k.load(
          *spilled + group * (together * vectors * lanes) + i * lanes, lanes));
    finishRows(part, column,
               {to.first + group * (together * to.rowStride), to.rowStride,
                to.columns});
  });
}

void Epilogue::finish(const Sums &sums, Int column, Destination to) {
  int64_t together =
      kMaxRowVectors / llvm::divideCeilSigned(to.columns, k.isa.lanes);
  if (spilled && static_cast<int64_t>(sums.size()) >= 2 * together)
    return finishInLoop(sums, column, to);
  finishRows(sums, column, to);
}

} // namespace qopt::cpu
