#include "passes/cpu/kernels/Instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::cpu {

/// Its result is one register of `element`.
static Value callIntrinsic(Kernel &k, const Twine &name, Type element,
                           ValueRange operands) {
  auto type = VectorType::get(
      k.isa.lanes * 32 / element.getIntOrFloatBitWidth(), element);
  return LLVM::CallIntrinsicOp::create(k, type, k.getStringAttr("llvm." + name),
                                       operands)
      .getResult(0);
}

static Value packPair(Kernel &k, StringRef name, Type element, Value first,
                      Value second) {
  std::string full = k.isa.lanes == 8   ? ("avx2." + name).str()
                     : k.isa.lanes == 4 ? ("sse2." + name + ".128").str()
                                        : ("avx512." + name + ".512").str();
  return callIntrinsic(k, "x86." + full, element, {first, second});
}

/// Four vectors, with the last of `parts` standing in for those missing.
static Value concatenate(Kernel &k, ArrayRef<Value> parts) {
  auto part = [&](size_t i) { return parts[std::min(i, parts.size() - 1)]; };
  auto join = [&](Value first, Value second) {
    return k.shuffle(first, second, 2 * getWidth(first),
                     [](int64_t i) { return i; });
  };
  Value low = join(part(0), part(1));
  return join(low, join(part(2), part(3)));
}

Value broadcastLane(Kernel &k, Value lane) {
  Value word = k.reinterpret(lane, k.getI32Type());
  return k.reinterpret(
      k.shuffle(word, word, k.isa.lanes, [](int64_t) { return 0; }),
      getElementTypeOrSelf(lane));
}

Value gatherLanes(Kernel &k, ArrayRef<Value> rows, int64_t count) {
  if (count == 1)
    return rows.front();
  int64_t width = getWidth(rows.front());
  auto last = static_cast<int64_t>(rows.size()) - 1;
  Value all = concatenate(k, rows);
  return k.shuffle(all, all, count * width, [&](int64_t i) {
    return std::min(i % count, last) * width + i / count;
  });
}

static Value multiplyWords(Kernel &k, Value inputs, Value weights) {
  Type i32 = k.getI32Type();
  if (k.isa.isX86)
    return callIntrinsic(k,
                         k.isa.lanes == 16  ? "x86.avx512.pmaddw.d.512"
                         : k.isa.lanes == 8 ? "x86.avx2.pmadd.wd"
                                            : "x86.sse2.pmadd.wd",
                         i32, {inputs, weights});
  auto wide = VectorType::get(getWidth(inputs), i32);
  Value left = arith::ExtSIOp::create(k, wide, inputs);
  Value products =
      arith::MulIOp::create(k, left, arith::ExtSIOp::create(k, wide, weights));
  auto takeEverySecond = [&](int64_t first) {
    return k.shuffle(products, products, k.isa.lanes,
                     [&](int64_t i) { return 2 * i + first; });
  };
  Value even = takeEverySecond(0);
  return arith::AddIOp::create(k, even, takeEverySecond(1));
}

std::array<Value, 2> splitIntoWords(Kernel &k, Value bytes, bool isSigned) {
  Value words = k.reinterpret(bytes, k.getI16Type());
  Value eight = k.splat(k.getI16Type(), 8, getWidth(words));
  auto takeHigh = [&](Value value) -> Value {
    if (isSigned)
      return arith::ShRSIOp::create(k, value, eight);
    return arith::ShRUIOp::create(k, value, eight);
  };
  return {takeHigh(arith::ShLIOp::create(k, words, eight)), takeHigh(words)};
}

Value multiplyPairs(Kernel &k, Value inputs, Value weights) {
  return callIntrinsic(k,
                       k.isa.lanes == 16 ? "x86.avx512.pmaddubs.w.512"
                                         : "x86.avx2.pmadd.ub.sw",
                       k.getI16Type(), {inputs, weights});
}

Value addPairs(Kernel &k, Value sums, Value pairs) {
  return multiplyAdd(k, sums, pairs,
                     k.splat(k.getI16Type(), 1, getWidth(pairs)));
}

Value multiplyAdd(Kernel &k, Value sums, Value inputs, Value weights) {
  Type element = getElementTypeOrSelf(inputs), i32 = k.getI32Type();
  if (element.isF32()) {
    // Unless fused, they round on every machine as the plain loops do.
    auto flags = k.isa.mayFuse ? arith::FastMathFlags::contract
                               : arith::FastMathFlags::none;
    return arith::AddFOp::create(
        k, sums, arith::MulFOp::create(k, inputs, weights, flags), flags);
  }
  if (element.isInteger(16))
    return arith::AddIOp::create(k, sums, multiplyWords(k, inputs, weights));

  switch (k.isa.dot) {
  case Dot::Vnni:
    return callIntrinsic(
        k, "x86.avx512.vpdpbusd." + Twine(32 * k.isa.lanes), i32,
        {sums, k.reinterpret(inputs, i32), k.reinterpret(weights, i32)});
  case Dot::Signed:
    inputs = arith::XOrIOp::create(
        k, inputs, k.splat(element, INT8_MIN, getWidth(inputs)));
    return callIntrinsic(k, "aarch64.neon.sdot", i32, {sums, inputs, weights});
  case Dot::Pairs:
    return addPairs(k, sums, multiplyPairs(k, inputs, weights));
  case Dot::Words:
    break;
  }
  auto [evenInputs, oddInputs] = splitIntoWords(k, inputs, /*isSigned=*/false);
  auto [evenWeights, oddWeights] =
      splitIntoWords(k, weights, /*isSigned=*/true);
  return multiplyAdd(k, multiplyAdd(k, sums, evenInputs, evenWeights),
                     oddInputs, oddWeights);
}

/// x86 multiplies the even lanes, and then the odd ones. Left to itself, LLVM
/// takes three times the instructions on 512 bits.
static Value multiplyHigh(Kernel &k, Value lhs, Value rhs) {
  int64_t lanes = k.isa.lanes;
  Value half = k.splat(k.getI64Type(), 32, lanes / 2);
  auto widen = [&](Value x, bool odd) -> Value {
    if (odd)
      x = k.shuffle(x, x, lanes, [](int64_t i) { return i | 1; });
    x = arith::ShLIOp::create(k, k.reinterpret(x, k.getI64Type()), half);
    return arith::ShRSIOp::create(k, x, half);
  };
  auto multiply = [&](bool odd) {
    Value left = widen(lhs, odd);
    return k.reinterpret(arith::MulIOp::create(k, left, widen(rhs, odd)),
                         k.getI32Type());
  };
  Value even = multiply(/*odd=*/false);
  return k.shuffle(even, multiply(/*odd=*/true), lanes,
                   [&](int64_t i) { return i % 2 == 0 ? i + 1 : lanes + i; });
}

Values vectorize(Kernel &k, Operation *scalar, ValueRange operands,
                 int64_t width) {
  if (auto constant = dyn_cast<arith::ConstantOp>(scalar))
    return {arith::ConstantOp::create(
        k, DenseElementsAttr::get(VectorType::get(width, constant.getType()),
                                  constant.getValue()))};
  if (auto product = dyn_cast<arith::MulSIExtendedOp>(scalar);
      product && product.getLow().use_empty() &&
      product.getLow().getType().isInteger(32) && k.isa.isX86 &&
      width == k.isa.lanes)
    return {nullptr, multiplyHigh(k, operands[0], operands[1])};
  Operation *copy = k.insert(scalar->clone());
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(VectorType::get(width, result.getType()));
  // Ordering the two zeros would double the instructions.
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(copy))
    copy->setAttr("fastmath", k.getAttr<arith::FastMathFlagsAttr>(
                                  arith::FastMathFlags::nsz));
  return copy->getResults();
}

Value roundToIntegers(Kernel &k, Value reals) {
  if (k.isa.isX86)
    return callIntrinsic(k, "lrint", k.getI32Type(), reals);
  return arith::FPToSIOp::create(k,
                                 VectorType::get(k.isa.lanes, k.getI32Type()),
                                 math::RoundEvenOp::create(k, reals));
}

Value narrowToWords(Kernel &k, ArrayRef<Value> integers) {
  Type i16 = k.getI16Type(), i64 = k.getI64Type();
  int64_t lanes = k.isa.lanes;
  if (!k.isa.isX86 || integers.size() == 1) {
    auto narrow = [&](Value x) {
      return arith::TruncIOp::create(k, VectorType::get(lanes, i16), x);
    };
    Value first = narrow(integers.front());
    return integers.size() == 1
               ? first
               : k.shuffle(first, narrow(integers[1]), 2 * lanes,
                           [](int64_t i) { return i; });
  }
  Value packed = k.reinterpret(
      packPair(k, "packssdw", i16, integers[0], integers[1]), i64);
  // Packing works within each 128 bits.
  int64_t parts = lanes / 4;
  return k.reinterpret(
      k.shuffle(packed, packed, lanes / 2,
                [&](int64_t i) { return i % parts * 2 + i / parts; }),
      i16);
}

Value saturateToBytes(Kernel &k, ArrayRef<Value> integers, bool isUnsigned) {
  Type i8 = k.getI8Type(), i32 = k.getI32Type();
  int64_t lanes = k.isa.lanes;
  if (!k.isa.isX86) {
    Value all = concatenate(k, integers);
    double lowest = isUnsigned ? 0 : INT8_MIN;
    all = arith::MaxSIOp::create(k, all, k.splat(i32, lowest, 4 * lanes));
    all = arith::MinSIOp::create(k, all,
                                 k.splat(i32, lowest + UINT8_MAX, 4 * lanes));
    return arith::TruncIOp::create(k, VectorType::get(4 * lanes, i8), all);
  }
  auto packWords = [&](size_t first) {
    return packPair(k, "packssdw", k.getI16Type(), integers[first],
                    integers[std::min(first + 1, integers.size() - 1)]);
  };
  Value low = packWords(0), high = integers.size() > 2 ? packWords(2) : low;
  Value packed = k.reinterpret(
      packPair(k, isUnsigned ? "packuswb" : "packsswb", i8, low, high), i32);
  // Packing works within each 128 bits.
  int64_t parts = lanes / 4;
  return k.reinterpret(
      k.shuffle(packed, packed, lanes,
                [&](int64_t i) { return i % parts * 4 + i / parts; }),
      i8);
}

} // namespace qopt::cpu
