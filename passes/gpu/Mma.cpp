#include "passes/gpu/Mma.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;

namespace qopt::simt {

void multiplyFragments(Kernel &k, Factors factors, ArrayRef<Value> lhs,
                       ArrayRef<Value> rhs, MutableArrayRef<Value> sums) {
  using NVVM::MMATypes;
  Values a(lhs.take_front(kLhsRegisters)), b(rhs.take_front(kRhsRegisters));
  std::array types{MMATypes::u8, MMATypes::s8};
  std::optional overflow = NVVM::MMAIntOverflow::wrapped;
  int64_t depth = kMmaBytes;
  if (factors != Factors::Bytes) {
    types.fill(factors == Factors::Halves ? MMATypes::f16 : MMATypes::tf32);
    overflow.reset();
    depth /= factors == Factors::Halves ? 2 : 4;
  }
  if (factors == Factors::Halves)
    for (Value &word : llvm::concat<Value>(a, b))
      word =
          LLVM::BitcastOp::create(k, VectorType::get(2, k.getF16Type()), word);
  auto type = LLVM::LLVMStructType::getLiteral(
      k.getContext(), SmallVector<Type>(kSumRegisters, sums[0].getType()));
  // nvgpu's op would read both sides' bytes as signed.
  Value result = NVVM::MmaOp::create(
      k, type, a, b, ArrayRef<Value>(sums).take_front(kSumRegisters),
      {kMmaRows, kMmaColumns, depth},
      /*b1Op=*/std::nullopt, overflow, types,
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (int64_t i : llvm::seq(kSumRegisters))
    sums[i] = LLVM::ExtractValueOp::create(k, result, i);
}

Values loadMatrices(Kernel &k, Value shared, Value index) {
  constexpr int64_t kCount = 4;
  auto type = VectorType::get({kCount, 4 / getElementBytes(shared)},
                              getElementTypeOrSelf(shared));
  Value matrices = nvgpu::LdMatrixOp::create(k, type, shared, index,
                                             /*transpose=*/false, kCount);
  return llvm::map_to_vector(llvm::seq(kCount), [&](int64_t i) -> Value {
    return LLVM::BitcastOp::create(k, k.getI32Type(),
                                   vector::ExtractOp::create(k, matrices, i));
  });
}

Value roundToTf32(Kernel &k, Value real) {
  return NVVM::ConvertFloatToTF32Op::create(k, k.getI32Type(), real,
                                            NVVM::FPRoundingMode::RNA);
}

float roundToTf32(float real) {
  constexpr uint32_t kUnit = 1 << 13;
  return std::isnan(real) ? NAN
                          : llvm::bit_cast<float>(
                                (llvm::bit_cast<uint32_t>(real) + kUnit / 2) /
                                kUnit * kUnit);
}

} // namespace qopt::simt
