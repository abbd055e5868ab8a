// Emits a layer's epilogue region on vectors of sums, for any main loop.

#ifndef QOPT_PASSES_CPU_KERNELS_EPILOGUE_H
#define QOPT_PASSES_CPU_KERNELS_EPILOGUE_H

#include "dialects/kernel/KernelOps.h"
#include "passes/cpu/kernels/Kernel.h"
#include "passes/cpu/kernels/Pixels.h"

namespace qopt::cpu {

/// This many vectors of sums pack into one vector of bytes.
constexpr int64_t kMaxRowVectors = 4;

/// Rows of vectors of sums.
using Sums = llvm::SmallVector<Values>;

/// Where such rows go.
struct Destination {
  Address first;
  Size rowStride;
  int64_t columns;
};

class Epilogue {
public:
  /// `op` has an epilogue region. Build this outside the kernel's loops.
  Epilogue(Kernel &k, kernel::LayerOpInterface op);

  /// The first element of the layer's result.
  Address getOutput() const { return output; }
  /// Stores the results for `sums`, which start at `column` of the last axis.
  /// The rows must lie along one line of pixels.
  void finish(const Sums &sums, Int column, Destination to);

private:
  /// A buffer that the region reads.
  struct Operand {
    mlir::BlockArgument element;
    Address first;
    /// The result's other axes, innermost first, with this operand as their
    /// input.
    llvm::SmallVector<Axis> axes;
    bool hasColumns;
  };

  /// How a result of 8 bits comes from saturating a value of the region.
  struct Bytes {
    mlir::Value source;
    bool isUnsigned;
  };
  static Bytes findBytes(mlir::Value result);

  void addOperand(mlir::BlockArgument element, mlir::Value buffer);
  Address locate(const Operand &operand, Int column, Destination to,
                 int64_t row) const;
  void finishRows(const Sums &sums, Int column, Destination to);
  void finishInLoop(const Sums &sums, Int column, Destination to);
  Values evaluate(llvm::MutableArrayRef<mlir::IRMapping> vectors);
  mlir::Value evaluate(mlir::Operation *scalar, mlir::IRMapping &vectors);
  mlir::Value buildLookup(kernel::LookupOp lookup, mlir::Value indices);
  void storeBytes(const Sums &integers, Destination to);

  Kernel &k;
  kernel::LayerOpInterface op;
  Address output;
  Size outputOffset;
  std::optional<Bytes> bytes;
  llvm::SmallVector<Operand> operands;
  llvm::DenseMap<mlir::Operation *, Address> tables;
  /// Room for a tile's sums, if the region is too long to repeat for each.
  std::optional<Address> spilled;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_EPILOGUE_H
