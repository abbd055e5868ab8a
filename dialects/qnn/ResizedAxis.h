// What each output of a resize reads along an axis of fixed size.

#ifndef QOPT_DIALECTS_QNN_RESIZEDAXIS_H
#define QOPT_DIALECTS_QNN_RESIZEDAXIS_H

#include "dialects/qnn/QnnOps.h"

#include <vector>

namespace qopt::qnn {

struct ResizedAxis {
  /// For each output, a row of `taps` inputs and their weights.
  struct Filter {
    int64_t taps;
    std::vector<int64_t> indices;
    std::vector<float> weights;
  };

  /// The `i`th of the op's axes.
  static ResizedAxis of(ResizeOp op, size_t i);

  bool changesNothing() const;
  Shape findNearest(NearestMode mode) const;
  Filter findFilter(ResizeOp op) const;

  int64_t index = 0, inputSize = 0;
  double factor = 1, unroundedSize = 0;
  /// Where each output lies in the input.
  llvm::SmallVector<double> sources;
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_RESIZEDAXIS_H
