#include "passes/cpu/kernels/Results.h"

#include "passes/cpu/kernels/Instructions.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;

namespace qopt::cpu {

namespace {
enum TablePart : uint8_t { Starts, Scales, Biases, NumParts };
} // namespace

void storeSums(Kernel &k, const Sums &sums, Destination to) {
  for (auto [row, vectors] : llvm::enumerate(sums))
    for (int64_t column = 0; column < to.columns; column += k.isa.lanes)
      k.store(to.first + (static_cast<int64_t>(row) * to.rowStride + column),
              k.slice(vectors[column / k.isa.lanes], 0,
                      std::min(k.isa.lanes, to.columns - column)));
}

static int64_t sumBytes(ElementsAttr weights, int64_t first, int64_t count) {
  ArrayRef<char> bytes = qnn::getRawBytes(weights);
  if (bytes.size() == 1)
    return count * static_cast<int8_t>(bytes.front());
  int64_t sum = 0;
  for (char byte : bytes.slice(first, count))
    sum += static_cast<int8_t>(byte);
  return sum;
}

static float getOr(std::optional<APFloat> value, float otherwise) {
  return value ? value->convertToFloat() : otherwise;
}

Results::Results(Kernel &k, kernel::ConvOp op, int64_t groups,
                 int64_t paddedFilters)
    : k(k), op(op), type(op.getInit().getType().getElementType()),
      numLanes(groups * paddedFilters) {
  int64_t filters = op.getScalesAttr().getSize();
  int64_t depth = op.getWeights().getNumElements() / filters;
  bool isFloat = op.getWeights().getElementType().isF32();
  inputOffset = isFloat ? 0 : getInputShift(k.isa) - op.getInputZeroPoint();
  auto zeroPoint = static_cast<float>(op.getZeroPoint());
  float sumScale = getOr(op.getSumScale(), 0);

  std::vector<int32_t> entries(NumParts * numLanes);
  double largest = 0;
  for (int64_t filter : llvm::seq(filters)) {
    int64_t lane = filter / (filters / groups) * paddedFilters +
                   filter % (filters / groups);
    float scale = op.getScales()[filter];
    auto bias = static_cast<float>(double{op.getBias()[filter]} + zeroPoint -
                                   double{sumScale} * op.getSumZeroPoint());
    if (inputOffset != 0)
      entries[lane] = static_cast<int32_t>(
          inputOffset * sumBytes(op.getWeights(), filter * depth, depth));
    entries[Scales * numLanes + lane] = llvm::bit_cast<int32_t>(scale);
    entries[Biases * numLanes + lane] = llvm::bit_cast<int32_t>(bias);
    largest = std::max(largest,
                       std::abs(scale) * 0x1p15 * static_cast<double>(depth) +
                           std::abs(bias) + std::abs(sumScale) * 0x1p8);
  }
  table = k.addTable(entries);

  min = getOr(op.getMin(), -INFINITY) + zeroPoint;
  max = getOr(op.getMax(), INFINITY) + zeroPoint;
  returnsSums = !type.isInteger(8) && type.isF32() == isFloat &&
                !op.readsInit() && !op.getMin() && !op.getMax() &&
                zeroPoint == 0 && llvm::count(op.getScales(), 1) == filters &&
                llvm::count(op.getBias(), 0) == filters;
  // Packing saturates bytes, if they fit 32 bits to begin with.
  if (type.isInteger(32) ||
      (type.isInteger(8) && (isFloat || largest > 0x1p30))) {
    float highest = std::nextafter(0x1p31F, 0.0F);
    min = std::clamp(min, -0x1p31F, highest);
    max = std::clamp(max, -0x1p31F, highest);
  }
}

Value Results::start(Address lane) {
  if (op.getWeights().getElementType().isF32())
    return k.splat(k.getF32Type(), 0);
  return inputOffset == 0 ? k.splat(k.getI32Type(), 0)
                          : k.load(lane, k.isa.lanes);
}

static Value convertToReals(Kernel &k, Value vector, bool isUnsigned = false) {
  Type element = getElementTypeOrSelf(vector);
  if (element.isF32())
    return vector;
  auto integers = VectorType::get(k.isa.lanes, k.getI32Type());
  if (element.isInteger(8))
    vector = isUnsigned
                 ? arith::ExtUIOp::create(k, integers, vector).getResult()
                 : arith::ExtSIOp::create(k, integers, vector);
  return arith::SIToFPOp::create(k, integers.clone(k.getF32Type()), vector);
}

Value Results::addResidual(Value y, Address from, int64_t count) {
  Value residual =
      convertToReals(k, k.load(from, count, k.isa.lanes), op.getSumUnsigned());
  return vector::FMAOp::create(
      k, residual, k.splat(k.getF32Type(), getOr(op.getSumScale(), 0)), y);
}

/// Compare and select is one instruction on x86. NaN stays in a float result,
/// and becomes the minimum in any other.
Value Results::clamp(Value y) {
  using Predicate = arith::CmpFPredicate;
  auto limit = [&](Predicate isInside, float bound) {
    if (std::isinf(bound))
      return;
    Value constant = k.splat(k.getF32Type(), bound);
    y = arith::SelectOp::create(
        k, arith::CmpFOp::create(k, isInside, y, constant), y, constant);
  };
  limit(type.isF32() ? Predicate::UGE : Predicate::OGT, min);
  limit(type.isF32() ? Predicate::ULE : Predicate::OLT, max);
  return y;
}

/// Short rows are packed together.
void Results::storeBytes(const Sums &integers, Destination to) {
  size_t vectors = integers.front().size(), together = kMaxRowVectors / vectors;
  for (size_t first = 0; first < integers.size(); first += together) {
    ArrayRef<Values> rows =
        ArrayRef(integers).drop_front(first).take_front(together);
    Values all;
    for (const Values &row : rows)
      llvm::append_range(all, row);
    Value bytes = saturateToBytes(k, all, op.getResultUnsigned());
    for (size_t row : llvm::seq(rows.size()))
      k.store(to.first + static_cast<int64_t>(first + row) * to.rowStride,
              k.slice(bytes, static_cast<int64_t>(row * vectors) * k.isa.lanes,
                      to.columns));
  }
}

void Results::finish(Sums sums, Address lane, Destination to) {
  if (returnsSums)
    return storeSums(k, sums, to);
  int64_t lanes = k.isa.lanes;
  for (int64_t column = 0; column < to.columns; column += lanes) {
    auto loadReals = [&](TablePart part) {
      return k.reinterpret(k.load(lane + (part * numLanes + column), lanes),
                           k.getF32Type());
    };
    Value scale = loadReals(Scales), bias = loadReals(Biases);
    for (auto [row, vectors] : llvm::enumerate(sums)) {
      Value &y = vectors[column / lanes];
      y = vector::FMAOp::create(k, convertToReals(k, y), scale, bias);
      if (op.readsInit())
        y = addResidual(
            y, to.first + (static_cast<int64_t>(row) * to.rowStride + column),
            std::min(lanes, to.columns - column));
      y = clamp(y);
      if (!type.isF32())
        y = roundToIntegers(k, y);
    }
  }
  type.isInteger(8) ? storeBytes(sums, to) : storeSums(k, sums, to);
}

} // namespace qopt::cpu
