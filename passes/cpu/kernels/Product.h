// The loops that convolutions and matrix products share. A tile of results
// stays in registers while it steps through the depth: each step broadcasts 32
// bits of each row, and multiplies them by a row of packed weights.

#ifndef QOPT_PASSES_CPU_KERNELS_PRODUCT_H
#define QOPT_PASSES_CPU_KERNELS_PRODUCT_H

#include "passes/cpu/kernels/Epilogue.h"
#include "passes/cpu/kernels/Pixels.h"

namespace qopt::cpu {

/// The elements of `type` in one lane.
inline int64_t getStepDepth(mlir::Type type) {
  return 32 / type.getIntOrFloatBitWidth();
}

struct Product {
  /// Sets `rows` and `vectors`.
  void chooseTile(const Isa &isa);
  /// The same, with registers left to take two steps at a time.
  void choosePairedTile(const Isa &isa);
  /// A panel is the weights of one tile's columns, step by step.
  Size countPanels(const Isa &isa) const {
    return divideUp(columns, vectors * isa.lanes);
  }
  Size countSteps() const {
    return steps.empty() ? openSteps : static_cast<int64_t>(steps.size());
  }
  /// In lanes, with the extra vectors.
  int64_t getPanelWidth(const Isa &isa) const {
    return (vectors + extraVectors) * isa.lanes;
  }

  /// Those of a panel of `count` columns.
  llvm::SmallVector<int64_t> findVectors(const Isa &isa, int64_t count) const;

  /// Gives the first sums of a vector. Panels are numbered through all groups.
  using Start = llvm::function_ref<mlir::Value(Int panel, int64_t vector)>;
  /// Takes a tile, or some of its rows.
  using Finish = llvm::function_ref<void(Int panel, Sums, Destination)>;
  void build(Kernel &k, Address input, Address weights, Address output,
             Start start, Finish finish) const;

  Pixels pixels;
  /// Each has weights of its own, and `columns` results per pixel.
  Axis groups;
  Size columns;
  /// Where in a pixel's input each step reads `stepWidth` elements, in `code`.
  std::vector<int64_t> steps;
  int64_t stepWidth;
  WindowCode code = {};
  /// If the depth is open, its steps follow each other and are not listed.
  Size openSteps = 0;
  /// They follow a panel's own vectors, and are not results.
  int64_t extraVectors = 0;
  bool hasConstantWeights = true;
  /// Each step is there twice, with 16-bit weights: for the even bytes of its
  /// input, and then for the odd ones.
  bool hasWordWeights = false;
  /// If steps are paired, then for each panel: the number of its pairs, and
  /// `steps` in its own order.
  std::vector<int32_t> orders = {};
  /// With AMX, this many steps are one run of the input, and are taken at once.
  int64_t blockSteps = 0;
  /// The size of a tile.
  int64_t rows = 0, vectors = 0;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_PRODUCT_H
