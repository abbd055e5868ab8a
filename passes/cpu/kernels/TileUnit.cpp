#include "passes/cpu/kernels/TileUnit.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace qopt::cpu {

static Value buildPointer(Kernel &k, Address address) {
  Int base{&k,
           memref::ExtractAlignedPointerAsIndexOp::create(k, address.buffer)};
  int64_t bytes =
      getElementTypeOrSelf(address.buffer).getIntOrFloatBitWidth() / 8;
  Int place = base + (address.index + address.offset) * bytes;
  return LLVM::IntToPtrOp::create(
      k, k.getType<LLVM::LLVMPointerType>(),
      arith::IndexCastUIOp::create(k, k.getI64Type(), place.value).getResult());
}

Address TileUnit::addTable(const TileShapes &shapes) const {
  auto bytes = llvm::bit_cast<std::array<int8_t, sizeof(shapes)>>(shapes);
  return k.addTable(ArrayRef(bytes).vec());
}

void TileUnit::configure(Address shapes) const {
  call("ldtilecfg", {}, buildPointer(k, shapes));
}

void TileUnit::call(StringRef name, ArrayRef<int64_t> tiles,
                    ValueRange others) const {
  Values operands = llvm::map_to_vector(tiles, [&](int64_t tile) -> Value {
    return k.create<arith::ConstantIntOp>(tile, /*width=*/8);
  });
  llvm::append_range(operands, others);
  LLVM::CallIntrinsicOp::create(k, k.getStringAttr("llvm.x86." + name),
                                operands);
}

void TileUnit::move(StringRef name, int64_t tile, Address first,
                    const Size &rowBytes) const {
  call(name, tile,
       {buildPointer(k, first), k.createOrFold<arith::IndexCastOp>(
                                    k.getI64Type(), k.number(rowBytes).value)});
}

} // namespace qopt::cpu
