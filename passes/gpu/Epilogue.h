// Emits a layer's epilogue region on a thread's sums, for any main loop.

#ifndef QOPT_PASSES_GPU_EPILOGUE_H
#define QOPT_PASSES_GPU_EPILOGUE_H

#include "dialects/kernel/KernelOps.h"
#include "passes/gpu/TiledProduct.h"

namespace qopt::simt {

class Epilogue {
public:
  /// `op` has an epilogue region.
  Epilogue(Kernel &k, kernel::LayerOpInterface op);

  /// Stores the results for `runs`, which start at `column` of the last axis.
  /// Their rows count through all the other axes.
  void write(Int column, llvm::ArrayRef<Run> runs);

private:
  Values loadOperand(mlir::Value buffer, Int row, Int column, int64_t count);
  mlir::Value evaluate(mlir::ValueRange elements);

  Kernel &k;
  kernel::LayerOpInterface op;
  Sizes shape;
  llvm::DenseMap<mlir::Operation *, mlir::Value> tables;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_EPILOGUE_H
