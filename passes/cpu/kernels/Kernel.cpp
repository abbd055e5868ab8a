#include "passes/cpu/kernels/Kernel.h"

#include "lib/runtime/Abi.h"
#include "passes/codegen/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt::cpu {

void Kernel::runJobs(const Size &count, function_ref<void(Int)> body) {
  runRange(count, [&](Int begin, Int end) { loop(begin, end, body); });
}

void Kernel::runRange(const Size &count, function_ref<void(Int, Int)> body) {
  body({this, getBegin()}, {this, getEnd()});
  extent = count;
  isShared = !count.isFixed() || work.bytes >= Work::kMinSharedBytes ||
             work.multiplyAdds >= Work::kMinSharedProducts;
  implementation += " " + isa.name.str();
  tasks.run(*this, anchor);
}

Int Kernel::number(const Size &value) {
  return {this, kernel::buildSize(*this, value)};
}

Address Kernel::open(Value view) {
  Value root = capture(getRootBuffer(view));
  auto type = cast<MemRefType>(root.getType());
  auto flat = MemRefType::get({type.getNumElements()}, type.getElementType());
  Value buffer = memref::ReinterpretCastOp::create(
      *this, flat, root, /*offset=*/0, flat.getShape(), /*strides=*/{1});
  return Address{buffer, number(0)} + findLayout(view)->offset;
}

Address Kernel::addTable(ElementsAttr elements) {
  ImplicitLocOpBuilder host(anchor->getLoc(), anchor);
  return open(tasks.addConstant(host, elements));
}

Address Kernel::allocate(Type element, int64_t count) {
  return {memref::AllocaOp::create(*this, MemRefType::get(count, element),
                                   getI64IntegerAttr(runtime::kAlignment)),
          number(0)};
}

static Value getIndex(Address address) {
  return address.index.toIndex(address.offset);
}

Int Kernel::loadIndex(Address from) {
  Value entry = memref::LoadOp::create(*this, from.buffer, getIndex(from));
  return {this, Int{this, entry}.toIndex()};
}

Value Kernel::load(Address from, int64_t count, int64_t width) {
  Type element = getElementTypeOrSelf(from.buffer);
  Value loaded = vector::LoadOp::create(*this, VectorType::get(count, element),
                                        from.buffer, getIndex(from));
  return widen(loaded, width);
}

Value Kernel::loadWhere(Address from, Value mask) {
  Value zeros = splat(getElementTypeOrSelf(from.buffer), 0);
  return vector::MaskedLoadOp::create(*this, cast<VectorType>(zeros.getType()),
                                      from.buffer, getIndex(from), mask, zeros);
}

static Value repeatInLanes(Kernel &k, Int index) {
  Value one = vector::FromElementsOp::create(
      k, VectorType::get(1, k.getI32Type()),
      k.createOrFold<arith::IndexCastOp>(k.getI32Type(), index.value));
  return k.shuffle(one, one, k.isa.lanes, [](int64_t) { return 0; });
}

Value Kernel::maskLanes(Int count) {
  auto lanes = llvm::to_vector(llvm::seq(static_cast<int32_t>(isa.lanes)));
  Value positions = arith::ConstantOp::create(*this, getI32VectorAttr(lanes));
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, positions,
                               repeatInLanes(*this, count));
}

Value Kernel::repeat(const Size &size) {
  return size.isFixed() ? splat(getI32Type(), static_cast<int32_t>(size.get()))
                        : repeatInLanes(*this, number(size));
}

Value Kernel::widen(Value vector, int64_t width) {
  int64_t count = getWidth(vector);
  if (count == width)
    return vector;
  return shuffle(vector, splat(getElementTypeOrSelf(vector), 0, count), width,
                 [&](int64_t i) { return std::min(i, count); });
}

Value Kernel::loadRepeated(Address from, int64_t width) {
  Value one = load(from, 1);
  return shuffle(one, one, width, [](int64_t) { return 0; });
}

void Kernel::store(Address to, Value vector) {
  vector::StoreOp::create(*this, vector, to.buffer, getIndex(to));
}

void Kernel::prefetch(Address line) {
  memref::PrefetchOp::create(*this, line.buffer, getIndex(line),
                             /*isWrite=*/false, /*localityHint=*/2,
                             /*isDataCache=*/true);
}

Value Kernel::splat(Type element, double value, int64_t width) {
  Attribute scalar = element.isF32()
                         ? Attribute(getF32FloatAttr(static_cast<float>(value)))
                         : getIntegerAttr(element, static_cast<int64_t>(value));
  return arith::ConstantOp::create(
      *this, DenseElementsAttr::get(
                 VectorType::get(width ? width : isa.lanes, element), scalar));
}

Value Kernel::shuffle(Value first, Value second, int64_t width,
                      function_ref<int64_t(int64_t)> findSource) {
  return vector::ShuffleOp::create(
      *this, first, second, llvm::map_to_vector(llvm::seq(width), findSource));
}

Value Kernel::slice(Value vector, int64_t first, int64_t count) {
  if (count == getWidth(vector))
    return vector;
  return shuffle(vector, vector, count, [&](int64_t i) { return first + i; });
}

Value Kernel::reinterpret(Value vector, Type element) {
  int64_t bits =
      getWidth(vector) * getElementTypeOrSelf(vector).getIntOrFloatBitWidth();
  return createOrFold<vector::BitCastOp>(
      VectorType::get(bits / element.getIntOrFloatBitWidth(), element), vector);
}

Values Kernel::loop(const Size &count, Values carried,
                    function_ref<Values(Int, Values)> body) {
  if (count == 1)
    return body(number(0), std::move(carried));
  Int begin = number(0);
  return loop(begin, number(count), 1, carried, body);
}

Values Kernel::loop(Int begin, Int end, int64_t step, const Values &carried,
                    function_ref<Values(Int, Values)> body) {
  return buildLoop(begin, end, number(step), /*mayUnroll=*/false, carried,
                   body);
}

void Kernel::loop(const Size &count, function_ref<void(Int)> body) {
  loop(count, {}, [&](Int index, const Values &) {
    body(index);
    return Values();
  });
}

void Kernel::loop(Int begin, Int end, function_ref<void(Int)> body) {
  loop(begin, end, 1, {}, [&](Int index, const Values &) {
    body(index);
    return Values();
  });
}

Values Kernel::loopInParts(int64_t total, int64_t size, Values carried,
                           function_ref<Values(Int, int64_t, Values)> body) {
  if (total >= size)
    carried = loop(total / size, carried, [&](Int part, Values next) {
      return body(part * size, size, std::move(next));
    });
  if (total % size == 0)
    return carried;
  return body(number(total / size * size), total % size, std::move(carried));
}

void Kernel::loopInParts(int64_t total, int64_t size,
                         function_ref<void(Int, int64_t)> body) {
  loopInParts(total, size, {}, [&](Int first, int64_t count, const Values &) {
    body(first, count);
    return Values();
  });
}

Values Kernel::loopInPowers(Int total, int64_t size, Values carried,
                            function_ref<Values(Int, int64_t, Values)> body) {
  Int first = number(0);
  for (; size > 0;
       size = static_cast<int64_t>(llvm::bit_floor<uint64_t>(size - 1))) {
    Int end = total - (total - first) % size;
    carried = loop(first, end, size, carried, [&](Int at, Values next) {
      return body(at, size, std::move(next));
    });
    first = end;
  }
  return carried;
}

void Kernel::loopInPowers(Int total, int64_t size,
                          function_ref<void(Int, int64_t)> body) {
  loopInPowers(total, size, {}, [&](Int first, int64_t count, const Values &) {
    body(first, count);
    return Values();
  });
}

void Kernel::coverPart(Int index, const Size &total, int64_t size,
                       function_ref<void(Int, int64_t)> body) {
  if (total.isFixed() || total % size == 0)
    return withPart(index, total, size,
                    [&](int64_t count) { body(number(0), count); });
  Int count = (number(total) - index * size).atMost(size);
  // One piece is faster than several, but each size of piece is code.
  constexpr int64_t kMaxVariants = 6;
  if (size > kMaxVariants)
    return loopInPowers(count, size, body);
  for (int64_t exact = size; exact > 0; --exact)
    when(count + -exact < 1, [&] { body(number(0), exact); });
}

void Kernel::withPart(Int index, const Size &whole, int64_t size,
                      function_ref<void(int64_t)> body) {
  int64_t total = whole.isFixed() ? whole.get() : size;
  if (total <= size || total % size == 0)
    return body(std::min(total, size));
  auto branch =
      scf::IfOp::create(*this, index < total / size, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body(size);
  setInsertionPointToStart(branch.elseBlock());
  body(total % size);
}

} // namespace qopt::cpu
