#include "passes/gpu/Epilogue.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace qopt::simt {

Epilogue::Epilogue(Kernel &k, kernel::LayerOpInterface op)
    : k(k), op(op), shape(kernel::getSizes(op.getInit())) {
  for (auto lookup : op.getEpilogue().getOps<kernel::LookupOp>())
    tables[lookup] = k.addTable(lookup.getTable());
}

static Value roundToByte(Kernel &k, kernel::QuantizeOp op,
                         const IRMapping &values) {
  Value y = k.createOrFold<arith::DivFOp>(values.lookup(op.getInput()),
                                          values.lookup(op.getScale()));
  Value zeroPoint = values.lookup(op.getZeroPoint());
  auto shift = [&](int64_t bound) {
    Value limit = k.real(static_cast<float>(bound));
    return k.createOrFold<arith::SubFOp>(
        limit, k.createOrFold<arith::SIToFPOp>(k.getF32Type(), zeroPoint));
  };
  y = arith::MaxNumFOp::create(k, y, shift(op.getMin()));
  y = arith::MinimumFOp::create(k, y, shift(op.getMax()));
  // Beside this number a float has no fraction, so the sum rounds y into the
  // lowest bits. A conversion would run at a fraction of that rate.
  constexpr float kWholeNumbers = 0x1.8p23F;
  y = arith::AddFOp::create(k, y, k.real(kWholeNumbers));
  return arith::TruncIOp::create(
      k, op.getType(),
      k.createOrFold<arith::AddIOp>(
          arith::BitcastOp::create(k, k.getI32Type(), y), zeroPoint));
}

Value Epilogue::evaluate(ValueRange elements) {
  IRMapping values;
  values.map(op.getEpilogue().getArguments(), elements);
  for (Operation &scalar : op.getEpilogue().front().without_terminator()) {
    if (auto quantize = dyn_cast<kernel::QuantizeOp>(scalar)) {
      values.map(quantize.getResult(), roundToByte(k, quantize, values));
    } else if (auto lookup = dyn_cast<kernel::LookupOp>(scalar)) {
      Int index = Int{&k, values.lookup(lookup.getIndex())}.atMost(
          lookup.getTable().size() - 1);
      values.map(lookup.getResult(),
                 k.load(tables.at(lookup), index, 1).front());
    } else {
      k.clone(scalar, values);
    }
  }
  return values.lookup(op.getYielded());
}

Values Epilogue::loadOperand(Value buffer, Int row, Int column, int64_t count) {
  Sizes sizes = kernel::getSizes(buffer), rows = shape.view().drop_back();
  Int offset = row * sizes.back();
  if (sizes.view().drop_back() != rows.view()) {
    offset = k.number(0);
    for (auto [size, inner, stride] :
         llvm::zip(sizes, rows.getStrides(), sizes.getStrides()))
      if (size != 1)
        offset = offset + row / inner % size * stride;
  }
  if (sizes.back() == 1)
    return Values(count, k.load(k.getInput(buffer), offset, 1).front());
  return k.load(k.getInput(buffer), offset + column, count);
}

void Epilogue::write(Int column, ArrayRef<Run> runs) {
  auto count = static_cast<int64_t>(runs.front().sums.size());
  // These loads come first, since none can move above a store to the same
  // buffer.
  auto olds = llvm::map_to_vector(runs, [&](const Run &run) {
    return op.getOldResult().use_empty()
               ? Values(count)
               : loadOperand(op.getInit(), run.row, column, count);
  });
  SmallVector<Values> extras(op.getExtras().size());
  for (auto [run, old] : llvm::zip(runs, olds)) {
    for (auto [loaded, extra] : llvm::zip(extras, op.getExtras()))
      if (loaded.empty() ||
          multiplyAll(kernel::getSizes(extra).view().drop_back()) != 1)
        loaded = loadOperand(extra, run.row, column, count);
    Values results;
    for (int64_t i : llvm::seq(count)) {
      Values elements = {run.sums[i]};
      for (const Values &loaded : extras)
        elements.push_back(loaded[i]);
      elements.push_back(old[i]);
      results.push_back(evaluate(elements));
    }
    Int offset = run.row * shape.back() + column;
    k.when(run.isInside,
           [&] { k.store(k.getOutput(op.getInit()), offset, results); });
  }
}

} // namespace qopt::simt
