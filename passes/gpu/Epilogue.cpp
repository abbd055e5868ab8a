#include "passes/gpu/Epilogue.h"

#include "passes/lower/MatchPostOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using qopt::lower::getScalarConstant;

namespace qopt::simt {
namespace {

/// `x / divisor`, rounded as a division would be (Markstein, 1990), for a
/// quotient far from overflow.
Value divideByConstant(Kernel &k, Value x, float divisor) {
  if (divisor == 1)
    return x;
  Value inverse = k.real(1 / divisor);
  Value guess = arith::MulFOp::create(k, x, inverse);
  Value rest = math::FmaOp::create(k, guess, k.real(-divisor), x);
  return math::FmaOp::create(k, rest, inverse, guess);
}

Value roundToByte(Kernel &k, kernel::QuantizeOp op, const IRMapping &values) {
  Value y = values.lookup(op.getInput());
  Value zeroPoint = values.lookup(op.getZeroPoint());
  auto scale = static_cast<float>(getScalarConstant(op.getScale()).value_or(0));
  if (!(scale > 0x1p-64F && scale < 0x1p64F)) {
    y = arith::DivFOp::create(k, y, values.lookup(op.getScale()));
    scale = 1;
  }
  auto shift = [&](int64_t bound) {
    Value limit = k.createOrFold<arith::SubFOp>(
        k.real(static_cast<float>(bound)),
        k.createOrFold<arith::SIToFPOp>(k.getF32Type(), zeroPoint));
    return k.createOrFold<arith::MulFOp>(limit, k.real(scale));
  };
  y = arith::MaxNumFOp::create(k, y, shift(op.getMin()));
  y = arith::MinimumFOp::create(k, y, shift(op.getMax()));
  y = arith::AddFOp::create(k, divideByConstant(k, y, scale),
                            k.real(kWholeNumbers));
  return arith::TruncIOp::create(
      k, op.getType(),
      k.createOrFold<arith::AddIOp>(
          arith::BitcastOp::create(k, k.getI32Type(), y), zeroPoint));
}

/// The op that gives `result`, if a saturating conversion does all its work.
kernel::QuantizeOp findPlainRounding(Value result) {
  auto op = result.getDefiningOp<kernel::QuantizeOp>();
  // The conversion takes NaN to 0.
  bool isPlain = op && op->hasOneUse() &&
                 getScalarConstant(op.getScale()) == 1.0 &&
                 getScalarConstant(op.getZeroPoint()) == 0.0 &&
                 op.getMax() - op.getMin() == UINT8_MAX &&
                 (op.getMin() == 0 || op.getNoOverflow());
  return isPlain ? op : nullptr;
}

/// Rounds four floats into a word of bytes. ptxas makes two instructions of it.
Value roundToWord(Kernel &k, ValueRange reals, bool isUnsigned) {
  std::string text = "{\n.reg .s32 whole<4>;\n";
  for (int i : llvm::seq(4))
    text += ("cvt.rni.s32.f32 whole" + Twine(i) + ", $" + Twine(i + 1) + ";\n")
                .str();
  StringRef pack =
      isUnsigned ? "cvt.pack.sat.u8.s32.b32" : "cvt.pack.sat.s8.s32.b32";
  text += (pack + " $0, whole3, whole2, 0;\n" + pack +
           " $0, whole1, whole0, $0;\n}")
              .str();
  auto op = LLVM::InlineAsmOp::create(
      k, k.getI32Type(), reals, text, "=r,f,f,f,f", /*has_side_effects=*/false,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr);
  return op.getRes();
}

/// Whether `whole` is a byte, or that less a small constant.
bool isSmall(Value whole) {
  if (auto difference = whole.getDefiningOp<arith::SubIOp>())
    return std::abs(
               getScalarConstant(difference.getRhs()).value_or(INFINITY)) <=
               UINT8_MAX &&
           isSmall(difference.getLhs());
  Operation *op = whole.getDefiningOp();
  return isa_and_present<arith::ExtUIOp, arith::ExtSIOp>(op) &&
         whole.getType().isInteger(32) &&
         op->getOperand(0).getType().isInteger(8);
}

/// Null unless `whole` is an unsigned byte of a word, perhaps less a constant.
/// One prmt then takes the byte out and puts it below `kWholeNumbers`.
Value convertPackedByte(Kernel &k, Value whole) {
  using matchers::m_Any;
  APInt zeroPoint(32, 0), shift(32, 0);
  Value word, inner;
  if (matchPattern(
          whole, m_Op<arith::SubIOp>(m_Any(&inner), m_ConstantInt(&zeroPoint))))
    whole = inner;
  if (!matchPattern(
          whole, m_Op<arith::ExtUIOp>(m_Op<arith::TruncIOp>(m_Any(&word)))) ||
      !word.getType().isInteger(32))
    return nullptr;
  if (matchPattern(word,
                   m_Op<arith::ShRUIOp>(m_Any(&inner), m_ConstantInt(&shift))))
    word = inner;
  if (shift.urem(8) != 0)
    return nullptr;
  Value selectors = k.number(0x7650 + shift.getSExtValue() / 8).value;
  Value bits =
      LLVM::CallIntrinsicOp::create(
          k, k.getI32Type(), k.getStringAttr("llvm.nvvm.prmt"),
          ValueRange{word,
                     k.number(llvm::bit_cast<int32_t>(kWholeNumbers)).value,
                     selectors})
          .getResults();
  return arith::SubFOp::create(
      k, arith::BitcastOp::create(k, k.getF32Type(), bits),
      k.real(kWholeNumbers + static_cast<float>(zeroPoint.getSExtValue())));
}

bool variesByRow(Value buffer) {
  return multiplyAll(kernel::getSizes(buffer).view().drop_back()) != 1;
}

} // namespace

Value convertSmall(Kernel &k, Value whole) {
  if (Value real = convertPackedByte(k, whole))
    return real;
  Int bits = Int{&k, whole} + llvm::bit_cast<int32_t>(kWholeNumbers);
  return arith::SubFOp::create(
      k, arith::BitcastOp::create(k, k.getF32Type(), bits.value),
      k.real(kWholeNumbers));
}

Values listAddends(kernel::LayerOpInterface op) {
  Values addends;
  for (Value extra : op.getExtras())
    if (variesByRow(extra) &&
        kernel::getSizes(extra) == kernel::getSizes(op.getInit()))
      addends.push_back(extra);
  if (!op.getOldResult().use_empty())
    addends.push_back(op.getInit());
  return addends;
}

std::string describeProblem(kernel::LayerOpInterface op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  auto print = [&](StringRef before, const Sizes &sizes) {
    os << before;
    llvm::interleave(
        sizes, os, [&](const Size &size) { os << size.estimate(); }, "x");
  };
  auto printBuffer = [&](StringRef before, Value buffer) {
    print(before, kernel::getSizes(buffer));
    os << 'x' << getElementTypeOrSelf(buffer);
  };
  printBuffer("", op->getOperand(0));
  if (auto conv = dyn_cast<kernel::ConvOp>(*op))
    print(" * ", conv.getWeights().getShapedType().getShape());
  printBuffer(" -> ", op.getInit());
  for (Value addend : listAddends(op))
    os << " + " << getElementTypeOrSelf(addend);
  return text;
}

Epilogue::Epilogue(Kernel &k, kernel::LayerOpInterface op)
    : k(k), op(op), shape(kernel::getSizes(op.getInit())),
      addends(listAddends(op)) {
  for (auto lookup : op.getEpilogue().getOps<kernel::LookupOp>())
    tables[lookup] = k.addTable(lookup.getTable());
}

Value Epilogue::evaluate(ValueRange elements, bool packs) {
  IRMapping values;
  values.map(op.getEpilogue().getArguments(), elements);
  for (Operation &scalar : op.getEpilogue().front().without_terminator()) {
    if (auto quantize = dyn_cast<kernel::QuantizeOp>(scalar)) {
      values.map(quantize.getResult(),
                 packs && quantize == op.getYielded().getDefiningOp()
                     ? values.lookup(quantize.getInput())
                     : roundToByte(k, quantize, values));
    } else if (auto lookup = dyn_cast<kernel::LookupOp>(scalar)) {
      Int index = Int{&k, values.lookup(lookup.getIndex())}.atMost(
          lookup.getTable().size() - 1);
      values.map(lookup.getResult(),
                 k.load(tables.at(lookup), index, 1).front());
    } else if (auto real = dyn_cast<arith::SIToFPOp>(scalar);
               real && real.getType().isF32() && isSmall(real.getIn())) {
      values.map(real.getResult(),
                 convertSmall(k, values.lookup(real.getIn())));
    } else {
      k.clone(scalar, values);
    }
  }
  return values.lookup(op.getYielded());
}

void Epilogue::stageConstants(Int first, int64_t count, int64_t threads,
                              int64_t maxBytes) {
  firstStaged = first;
  Values sources;
  for (Value extra : op.getExtras()) {
    int64_t bytes = count * getElementBytes(extra);
    if (!isConstantBuffer(extra) || variesByRow(extra) ||
        kernel::getCount(extra) == 1 || staged.contains(extra) ||
        bytes > maxBytes)
      continue;
    maxBytes -= bytes;
    staged[extra] = k.allocateShared(getElementTypeOrSelf(extra), count);
    sources.push_back(extra);
  }
  for (int64_t done = 0; done < count; done += threads) {
    Int place = k.getThread() + done;
    k.when(place < count, [&] {
      for (Value source : sources)
        k.store(staged[source], place,
                k.load(k.getInput(source),
                       (first + place).atMost(shape.back() - 1), 1));
    });
  }
}

Values Epilogue::loadOperand(Value buffer, Int row, Int column, int64_t count) {
  if (Value copy = staged.lookup(buffer))
    return k.load(copy, column - firstStaged, count);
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

static bool fillsWords(Value buffer, int64_t count) {
  return count * getElementBytes(buffer) % 4 == 0;
}

void Epilogue::fetch(Int column, int64_t count, MutableArrayRef<Run> runs) {
  for (Run &run : runs)
    for (Value addend : addends)
      run.addends.push_back(fillsWords(addend, count)
                                ? k.loadWords(k.getInput(addend),
                                              run.row * shape.back() + column,
                                              count)
                                : loadOperand(addend, run.row, column, count));
}

Values Epilogue::readOperand(Value buffer, const Run &run, Int column,
                             int64_t first, int64_t count) {
  const auto *addend = llvm::find(addends, buffer);
  if (addend == addends.end())
    return loadOperand(buffer, run.row, column + first, count);
  const Values &fetched = run.addends[addend - addends.begin()];
  bool isPacked = fillsWords(buffer, static_cast<int64_t>(run.sums.size()));
  return llvm::map_to_vector(llvm::seq(first, first + count), [&](int64_t i) {
    return isPacked ? k.unpack(fetched, getElementTypeOrSelf(buffer), i)
                    : fetched[i];
  });
}

void Epilogue::write(Int column, ArrayRef<Run> given) {
  auto count = static_cast<int64_t>(given.front().sums.size());
  SmallVector<Run> runs(given);
  // All loads come first, since none can move above a store.
  if (runs.front().addends.empty())
    fetch(column, count, runs);
  kernel::QuantizeOp rounding =
      count % 4 == 0 ? findPlainRounding(op.getYielded()) : nullptr;
  Values buffers(op.getExtras());
  buffers.push_back(op.getInit());
  SmallVector<Values> results(runs.size());
  // A few columns of all rows at a time, so that few constants are live.
  for (int64_t first = 0, width = std::min<int64_t>(count, 4); first < count;
       first += width) {
    SmallVector<Values> operands(buffers.size());
    for (auto [run, done] : llvm::zip(runs, results)) {
      for (auto [loaded, buffer, argument] : llvm::zip(
               operands, buffers, op.getEpilogue().getArguments().drop_front()))
        if (loaded.empty() || variesByRow(buffer))
          loaded = argument.use_empty()
                       ? Values(width)
                       : readOperand(buffer, run, column, first, width);
      Values part;
      for (int64_t i : llvm::seq(width)) {
        Values elements = {run.sums[first + i]};
        for (const Values &loaded : operands)
          elements.push_back(loaded[i]);
        part.push_back(evaluate(elements, rounding != nullptr));
      }
      done.append(rounding
                      ? Values{roundToWord(k, part, rounding.getMin() == 0)}
                      : part);
    }
  }
  for (size_t i : llvm::seq(runs.size()))
    k.when(runs[i].isInside, [&] {
      Value output = k.getOutput(op.getInit());
      Int offset = runs[i].row * shape.back() + column;
      rounding ? k.storeWords(output, offset, results[i])
               : k.store(output, offset, results[i]);
    });
}

} // namespace qopt::simt
