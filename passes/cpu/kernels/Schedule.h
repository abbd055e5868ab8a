// The order in which a product's tiles meet its panels.

#ifndef QOPT_PASSES_CPU_KERNELS_SCHEDULE_H
#define QOPT_PASSES_CPU_KERNELS_SCHEDULE_H

#include "passes/cpu/kernels/Product.h"

namespace qopt::cpu {

class Schedule {
public:
  Schedule(Kernel &k, const Product &product, mlir::Type element,
           const Size &numTiles, int64_t pixelsPerTile);

  struct Job {
    /// In the last chunk, `tile` may be beyond the last.
    Int tile, tileInChunk, panel;
    /// Where the panel's weights, input and results start.
    Int weights, input, output;
    Int panelInGroup;
  };
  Size countJobs() const;
  Job locate(Int job) const;
  /// The jobs that take one chunk through one panel.
  const Size &getRunLength() const { return chunk; }

  /// For `count` steps of the job, from `step` on.
  void prefetchNextPanel(Address weights, const Job &job, Int step,
                         int64_t count) const;
  /// For the job that comes `later` jobs after `job`, in the same run.
  void prefetchNextChunk(Address input, Address output, Int job,
                         Int later) const;

  const int64_t stepDepth, stepSize;
  const Size numSteps, numTiles;

private:
  Kernel &k;
  const Product &product;
  Size numPanels;
  int64_t weightBytes;
  /// The tiles that go through one panel before the next is started.
  Size chunk;
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_SCHEDULE_H
