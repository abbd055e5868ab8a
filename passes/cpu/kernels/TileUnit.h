// AMX's instructions, on registers that the caller names.

#ifndef QOPT_PASSES_CPU_KERNELS_TILEUNIT_H
#define QOPT_PASSES_CPU_KERNELS_TILEUNIT_H

#include "passes/cpu/kernels/Kernel.h"
#include "passes/cpu/kernels/TileShapes.h"

namespace qopt::cpu {

struct TileUnit {
  Address addTable(const TileShapes &shapes) const;
  /// `shapes` points to a `TileShapes`.
  void configure(Address shapes) const;
  void release() const { call("tilerelease", {}); }

  void call(llvm::StringRef name, llvm::ArrayRef<int64_t> tiles,
            mlir::ValueRange others = {}) const;
  /// A load or a store.
  void move(llvm::StringRef name, int64_t tile, Address first,
            const Size &rowBytes) const;

  Kernel &k;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_TILEUNIT_H
