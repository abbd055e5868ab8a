// A linalg op on buffers, as kernels see it: loops, and flat strided accesses.

#ifndef QOPT_PASSES_CODEGEN_LOOPNEST_H
#define QOPT_PASSES_CODEGEN_LOOPNEST_H

#include "passes/codegen/Int.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace qopt {

/// Loops, outermost first, that one position counts through.
using Loops = llvm::SmallVector<unsigned>;

/// An offset as a function of such a position.
class Walk {
public:
  Walk() = default;
  /// `extents` and `strides` have an entry for each loop of the op.
  Walk(const Loops &loops, llvm::ArrayRef<Size> extents,
       llvm::ArrayRef<Size> strides);

  bool operator==(const Walk &other) const {
    return segments == other.segments;
  }

  Int at(Int position) const;
  /// Whether the offset is the position times `stride`.
  bool isLinear(const Size &stride) const;
  /// The one stride within each run of `count` positions, if there is one.
  std::optional<Size> getRunStride(const Size &count) const;
  /// The longest runs of positions that have one stride, or 0 for any.
  Size getLongestRun() const {
    return segments.size() > 1 ? segments.front().extent : 0;
  }
  /// Whether every run of `count` positions starts at a multiple of
  /// `alignment`.
  bool startsRunsAligned(int64_t count, int64_t alignment) const;

private:
  struct Segment {
    bool operator==(const Segment &other) const {
      return extent == other.extent && stride == other.stride;
    }

    Size extent, stride;
  };
  /// Innermost first. Loops that continue each other are one.
  llvm::SmallVector<Segment> segments;
};

/// The element of `root` at `offset + along(i) + across(j)`.
struct Access {
  /// Null for a scalar operand.
  mlir::Value root;
  Size offset;
  /// Of each loop.
  Sizes strides;
  Walk along, across;

  /// Whether a run of `count` positions along is one aligned vector.
  bool isVector(int64_t count) const;
};

/// A kernel splits the loops in two: it works on runs of positions `along`
/// some, at one position `across` the others.
class LoopNest {
public:
  /// Fails for what no kernel can do, and gives the cause to `refuse`.
  static std::optional<LoopNest>
  analyze(mlir::linalg::LinalgOp op,
          llvm::function_ref<void(llvm::StringRef)> refuse = nullptr);

  /// In the order in which the first result is stored. Neither has loops of
  /// one iteration.
  Loops getParallelLoops() const;
  Loops getReductionLoops() const;
  Size count(llvm::ArrayRef<unsigned> loops) const;
  void split(const Loops &along, const Loops &across);

  bool reads(unsigned operand) const;
  /// The index of one loop at a position.
  Int locateLoop(unsigned loop, Int along, Int across) const;
  /// The op that joins two partial results of a reduction, or null.
  mlir::Operation *findCombiner() const;

  mutable mlir::linalg::LinalgOp op;
  /// One for each operand.
  llvm::SmallVector<Access, 0> accesses;
  /// The buffers, constants and sizes that the body itself refers to.
  llvm::SetVector<mlir::Value> captured;

private:
  Sizes extents;
  Loops alongLoops, acrossLoops;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_LOOPNEST_H
