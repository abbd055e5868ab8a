#include "passes/gpu/Warpgroups.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace qopt::simt {

Value advance(Kernel &k, Value pointer, Int bytes) {
  Value wide = k.createOrFold<arith::ExtUIOp>(k.getI64Type(), bytes.value);
  return LLVM::GEPOp::create(k, pointer.getType(), k.getI8Type(), pointer,
                             ValueRange{wide});
}

static Value castToSpace(Kernel &k, Value pointer, unsigned space) {
  return LLVM::AddrSpaceCastOp::create(
      k, LLVM::LLVMPointerType::get(k.getContext(), space), pointer);
}

int64_t swizzle(int64_t offset, int64_t rowBytes) {
  constexpr int64_t kBankRow = 128;
  return offset ^ offset / kBankRow % (rowBytes / kVectorBytes) * kVectorBytes;
}

Barriers::Barriers(Kernel &k, int64_t count, int64_t arrivals)
    : k(k), first(k.getPointer(k.allocateShared(k.getI64Type(), count))) {
  k.when(k.getThread() < count, [&] {
    NVVM::MBarrierInitSharedOp::create(
        k, get(k.getThread()), k.number(arrivals).value, /*predicate=*/Value());
  });
}

Value Barriers::get(Int index) const {
  return advance(k, first, index * sizeof(int64_t));
}

void Barriers::arrive(Int index) const {
  NVVM::MBarrierArriveSharedOp::create(k, k.getI64Type(), get(index));
}

void Barriers::announce(Int index, int64_t bytes) const {
  NVVM::MBarrierArriveExpectTxSharedOp::create(
      k, get(index), k.number(bytes).value, /*predicate=*/Value());
}

void Barriers::await(Int index, Int parity) const {
  // How long a thread may sleep before it looks again. The phase's end wakes
  // it.
  constexpr int64_t kNanoseconds = 10000000;
  NVVM::MBarrierTryWaitParitySharedOp::create(k, get(index), parity.value,
                                              k.number(kNanoseconds).value);
}

void publishBarriers(Kernel &k) {
  NVVM::FenceMbarrierInitOp::create(k);
  gpu::BarrierOp::create(k);
}

void copyBytes(Kernel &k, Value to, Value from, int64_t bytes, Value barrier) {
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      k, castToSpace(k, to, NVVM::kSharedClusterMemorySpace),
      castToSpace(k, from, NVVM::kGlobalMemorySpace), barrier,
      k.number(bytes).value, /*multicastMask=*/Value(),
      /*l2CacheHint=*/Value());
}

void copyBox(Kernel &k, Value to, Value map, ArrayRef<Int> position,
             ArrayRef<Int> shifts, Value barrier) {
  Values offsets = llvm::map_to_vector(shifts, [&](Int shift) {
    return k.createOrFold<arith::TruncIOp>(k.getI16Type(), shift.value);
  });
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      k, to, map,
      llvm::map_to_vector(position, [](Int number) { return number.value; }),
      barrier, offsets,
      /*multicastMask=*/Value(), /*l2CacheHint=*/Value(),
      /*predicate=*/Value());
}

void prefetchBytes(Kernel &k, Value from, Int bytes) {
  NVVM::CpAsyncBulkPrefetchOp::create(
      k, castToSpace(k, from, NVVM::kGlobalMemorySpace), bytes.value,
      /*l2CacheHint=*/Value());
}

/// A matrix descriptor counts in units of 16 bytes. It has the address, the
/// stride of groups of eight rows from bit 32, and the swizzle from bit 62.
static Value describeTile(Kernel &k, Value start, int64_t offset,
                          int64_t rowBytes) {
  constexpr int64_t kAddresses = 1 << 14, kLeadingOffset = 1 << 16;
  uint64_t mode = rowBytes == 128 ? 1 : rowBytes == 64 ? 2 : 3;
  Int address = Int{&k, LLVM::PtrToIntOp::create(k, k.getI32Type(), start)} /
                kVectorBytes % kAddresses;
  Int low = address + (offset / kVectorBytes + kLeadingOffset);
  uint64_t high =
      mode << 62 | static_cast<uint64_t>(8 * rowBytes / kVectorBytes) << 32;
  return arith::OrIOp::create(
      k, arith::ExtUIOp::create(k, k.getI64Type(), low.value),
      arith::ConstantOp::create(
          k, k.getI64IntegerAttr(static_cast<int64_t>(high))));
}

void startProduct(Kernel &k, Value lhs, Value rhs, int64_t columns,
                  int64_t rowBytes, MutableArrayRef<Value> sums) {
  using NVVM::WGMMATypes;
  bool isFloat = sums[0].getType().isF32();
  int64_t count = columns / 2;
  auto type = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(count, sums[0].getType()));
  auto shape = NVVM::MMAShapeAttr::get(k.getContext(), kWarpgroupRows,
                                       static_cast<int>(columns),
                                       isFloat ? kMmaBytes / 4 : kMmaBytes);
  NVVM::WgmmaFenceAlignedOp::create(k);
  for (int64_t row = 0; !sums.empty();
       row += kWarpgroupRows, sums = sums.drop_front(count)) {
    Value all = LLVM::PoisonOp::create(k, type);
    for (int64_t i : llvm::seq(count))
      all = LLVM::InsertValueOp::create(k, all, sums[i], i);
    for (int64_t depth = 0; depth < rowBytes; depth += kMmaBytes) {
      Value left = describeTile(k, lhs, row * rowBytes + depth, rowBytes);
      Value right = describeTile(k, rhs, depth, rowBytes);
      all = NVVM::WgmmaMmaAsyncOp::create(
          k, type, all, left, right, shape,
          isFloat ? WGMMATypes::tf32 : WGMMATypes::u8,
          isFloat ? WGMMATypes::tf32 : WGMMATypes::s8,
          isFloat ? WGMMATypes::f32 : WGMMATypes::s32, NVVM::WGMMAScaleOut::one,
          NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one,
          NVVM::MMALayout::row, NVVM::MMALayout::col, /*satfinite=*/nullptr);
    }
    for (int64_t i : llvm::seq(count))
      sums[i] = LLVM::ExtractValueOp::create(k, all, i);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(k);
}

void awaitEarlierProducts(Kernel &k) {
  NVVM::WgmmaWaitGroupSyncOp::create(k, 1);
}

Values finishProducts(Kernel &k, const Values &sums) {
  NVVM::WgmmaWaitGroupSyncOp::create(k, 0);
  return pin(k, sums);
}

Values pin(Kernel &k, const Values &values) {
  return llvm::map_to_vector(values, [&](Value value) -> Value {
    return LLVM::InlineAsmOp::create(k, value.getType(), value, "",
                                     value.getType().isF32() ? "=f,0" : "=r,0",
                                     /*has_side_effects=*/true,
                                     /*is_align_stack=*/false,
                                     LLVM::TailCallKind::None, nullptr, nullptr)
        .getRes();
  });
}

} // namespace qopt::simt
