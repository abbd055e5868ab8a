// A linalg op on buffers, as kernels see it: loops, and flat strided accesses.

#ifndef QOPT_PASSES_GPU_NEST_H
#define QOPT_PASSES_GPU_NEST_H

#include "passes/gpu/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace qopt::simt {

/// Loops, outermost first, that one position counts through.
using Loops = llvm::SmallVector<unsigned>;

/// An offset as a function of such a position.
class Walk {
public:
  Walk() = default;
  /// `extents` and `strides` have an entry for each loop of the op.
  Walk(const Loops &loops, llvm::ArrayRef<int64_t> extents,
       llvm::ArrayRef<int64_t> strides);

  Int at(Int position) const;
  /// Whether the offset is the position times `stride`.
  bool isLinear(int64_t stride) const;
  /// The one stride within each run of `count` positions, if there is one.
  std::optional<int64_t> getRunStride(int64_t count) const;
  /// Whether every run of `count` positions starts at a multiple of
  /// `alignment`.
  bool startsRunsAligned(int64_t count, int64_t alignment) const;

private:
  struct Segment {
    int64_t extent, stride;
  };
  /// Innermost first. Loops that continue each other are one.
  llvm::SmallVector<Segment> segments;
};

/// The element of `root` at `offset + along(i) + across(j)`.
struct Access {
  /// Null for a scalar operand.
  mlir::Value root;
  int64_t offset = 0;
  /// Of each loop.
  llvm::SmallVector<int64_t> strides;
  Walk along, across;

  /// Whether a run of `count` positions along is one aligned vector.
  bool isVector(int64_t count) const;
};

/// A thread works on runs of positions `along` some loops, at one position
/// `across` the others.
class Nest {
public:
  /// Reports what no kernel can do.
  static std::optional<Nest> analyze(mlir::linalg::LinalgOp op);

  /// In the order in which the first result is stored. Neither has loops of
  /// one iteration.
  Loops getParallelLoops() const;
  Loops getReductionLoops() const;
  int64_t count(llvm::ArrayRef<unsigned> loops) const;
  void split(const Loops &along, const Loops &across);

  /// The size of the widest element that changes along a run.
  int64_t getWidestBytes() const;

  Values load(Kernel &k, unsigned operand, Int along, Int across,
              int64_t count) const;
  void store(Kernel &k, unsigned operand, Int along, Int across,
             mlir::ValueRange values) const;
  /// Copies the body. `elements` has one for each operand, or null if unused.
  Values evaluate(Kernel &k, llvm::ArrayRef<mlir::Value> elements, Int along,
                  Int across) const;
  bool reads(unsigned operand) const;

  mutable mlir::linalg::LinalgOp op;
  /// One for each operand.
  llvm::SmallVector<Access> accesses;
  /// The buffers and constants that the body itself refers to.
  llvm::SetVector<mlir::Value> captured;

private:
  llvm::SmallVector<int64_t> extents;
  Loops alongLoops, acrossLoops;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_NEST_H
