#include "passes/cpu/kernels/AttentionOperands.h"

#include "passes/cpu/kernels/Instructions.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace qopt::cpu {

Factor::Factor(const Isa &isa, kernel::AttentionOp op, OpOperand &operand)
    : Matrices(op, operand), element(getElementTypeOrSelf(view)),
      isUnsigned(op.getAreUnsigned()[operand.getOperandNumber()]) {
  int64_t stored = op.getZeroPoints()[operand.getOperandNumber()];
  if (element.isInteger(16) || (element.isInteger() && isa.dot != Dot::Vnni)) {
    element = IntegerType::get(op.getContext(), 16);
    shift = -stored;
  } else if (element.isInteger() &&
             isUnsigned != (&operand == &op.getQueryMutable())) {
    // The left side of a product is unsigned, and the right side signed.
    shift = isUnsigned ? INT8_MIN : -INT8_MIN;
  }
  zeroPoint = stored + shift;
  stepDepth = 32 / element.getIntOrFloatBitWidth();
}

Value Factor::load(Kernel &k, Address from, int64_t count,
                   int64_t width) const {
  Value loaded = k.load(from, count);
  if (element != getElementTypeOrSelf(view)) {
    auto type = VectorType::get(count, element);
    loaded = isUnsigned ? Value(arith::ExtUIOp::create(k, type, loaded))
                        : arith::ExtSIOp::create(k, type, loaded);
  }
  if (shift != 0)
    loaded = arith::AddIOp::create(
        k, loaded,
        k.splat(element,
                static_cast<double>(element.isInteger(8) ? INT8_MIN : shift),
                count));
  return k.widen(loaded, width);
}

Type Factor::getSumType() const {
  return element.isF32() ? element : IntegerType::get(element.getContext(), 32);
}

bool hasDirectForm(kernel::AttentionOp op) {
  Size queries = Matrices(op, op.getInitMutable()).getRows();
  return getElementTypeOrSelf(op.getKey()).isF32() &&
         getElementTypeOrSelf(op.getValue()).isF32() &&
         (queries.isFixed()
              ? queries == 1
              : queries != Matrices(op, op.getKeyMutable()).getRows());
}

void runJobsOfForm(Kernel &k, kernel::AttentionOp op, bool isDirect,
                   const Size &count, function_ref<void(Int)> body) {
  if (!hasDirectForm(op))
    return k.runJobs(count, body);
  Int queries = k.number(Matrices(op, op.getInitMutable()).getRows());
  Value runs = arith::CmpIOp::create(
      k, isDirect ? arith::CmpIPredicate::eq : arith::CmpIPredicate::ne,
      queries.value, k.number(1).value);
  // The form that does not run gets no jobs, and so wakes no thread.
  constexpr int64_t kLimit = int64_t{1} << 31;
  Size areSeveral =
      (Matrices(op, op.getInitMutable()).getRows() + (kLimit - 2)) / kLimit;
  k.runRange(count * (isDirect ? 1 - areSeveral : areSeveral),
             [&](Int begin, Int end) {
               k.when(runs, [&] { k.loop(begin, end, body); });
             });
}

/// Of a square of 32-bit lanes. Each round interleaves its two halves.
static Values transposeLanes(Kernel &k, Values rows) {
  int64_t lanes = k.isa.lanes, half = lanes / 2;
  for (int64_t round = 1; round < lanes; round *= 2) {
    Values next;
    for (int64_t row : llvm::seq(lanes))
      next.push_back(
          k.shuffle(rows[row / 2], rows[row / 2 + half], lanes, [&](int64_t i) {
            return i % 2 * lanes + row % 2 * half + i / 2;
          }));
    rows = std::move(next);
  }
  return rows;
}

static Value allocateRows(Operation *op, const Size &rows, const Size &columns,
                          Type element) {
  ImplicitLocOpBuilder host(op->getLoc(), op);
  return kernel::buildBuffer(host, {rows, columns}, element);
}

static void describePacking(Kernel &k, const Factor &factor) {
  k.implementation = "pack";
  k.work.bytes = 2 * kernel::getBytes(factor.view).estimate();
}

// sum((q - a) * (k - b)) = sum(q * k) - a * sum(k - b) - b * sum(q).
PackedKeys packKeys(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op,
                    const Factor &query, const Factor &key) {
  int64_t lanes = isa.lanes, size = lanes * key.stepDepth;
  int64_t depth = key.getColumns(), steps = key.countSteps(depth).get();
  Size vectors = divideUp(key.getRows(), lanes);
  Type sumType = key.getSumType();
  PackedKeys packed{
      allocateRows(op, key.count(), vectors * steps * size, key.element),
      allocateRows(op, key.count(), vectors * lanes, sumType)};
  Kernel k(tasks, isa, op);
  describePacking(k, key);
  Address source = k.open(key.view), target = k.open(packed.keys);
  Address starts = k.open(packed.starts);
  runJobsOfForm(k, op, /*isDirect=*/false, key.count() * vectors, [&](Int job) {
    Address matrix = source + key.locate(job / vectors);
    auto packSquare = [&](Int first, int64_t count, Values sum) {
      Values rows;
      for (int64_t lane : llvm::seq(lanes)) {
        Int row = (job % vectors * lanes + lane).atMost(key.getRows() - 1);
        rows.push_back(k.reinterpret(
            key.load(k, matrix + row * key.getRowStride() + first, count, size),
            k.getI32Type()));
      }
      rows = transposeLanes(k, rows);
      for (int64_t step : llvm::seq(key.countSteps(count).get())) {
        Value vector = k.reinterpret(rows[step], key.element);
        k.store(target + job * (steps * size) + first * lanes + step * size,
                vector);
        if (query.zeroPoint != 0)
          sum[0] =
              multiplyAdd(k, sum[0], k.splat(key.element, 1, size), vector);
      }
      return sum;
    };
    Value sum = k.loopInParts(
        depth, size,
        {k.splat(sumType, static_cast<double>(-depth * key.zeroPoint))},
        packSquare)[0];
    if (sumType.isInteger())
      sum = arith::MulIOp::create(
          k, sum, k.splat(sumType, static_cast<double>(-query.zeroPoint)));
    k.store(starts + job * lanes, sum);
  });
  return packed;
}

Value packValues(TaskSet &tasks, const Isa &isa, kernel::AttentionOp op,
                 const Factor &value) {
  int64_t lanes = isa.lanes, size = lanes * value.stepDepth;
  Size steps = value.countSteps(value.getRows());
  Size matrixSize = divideCeilSigned(value.getColumns(), lanes) * steps * size;
  Value packed = allocateRows(op, value.count(), matrixSize, value.element);
  Kernel k(tasks, isa, op);
  describePacking(k, value);
  Address source = k.open(value.view), target = k.open(packed);
  runJobsOfForm(k, op, /*isDirect=*/false, value.count(), [&](Int matrix) {
    Address from = source + value.locate(matrix);
    k.loop(steps, [&](Int step) {
      k.loopInParts(value.getColumns(), lanes, [&](Int first, int64_t count) {
        Values rows;
        for (int64_t i : llvm::seq(value.stepDepth)) {
          Int row = (step * value.stepDepth + i).atMost(value.getRows() - 1);
          rows.push_back(value.load(
              k, from + row * value.getRowStride() + first, count, lanes));
        }
        k.store(target + matrix * matrixSize +
                    first * (steps * value.stepDepth) + step * size,
                gatherLanes(k, rows, value.stepDepth));
      });
    });
  });
  return packed;
}

} // namespace qopt::cpu
