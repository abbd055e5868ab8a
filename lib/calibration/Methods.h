// The calibration methods: which part of a tensor's range to keep.

#ifndef QOPT_LIB_CALIBRATION_METHODS_H
#define QOPT_LIB_CALIBRATION_METHODS_H

#include "dialects/qnn/Recipe.h"
#include "lib/calibration/Distribution.h"

namespace qopt {

/// A part of the finite range `seen`, by the recipe's method.
qnn::RealRange chooseRange(const Distribution &distribution,
                           qnn::RealRange seen, const qnn::Recipe &recipe);

/// The range with the least squared error, if that of clipping counts
/// `clipWeight` times as much as that of rounding.
qnn::RealRange keepByError(const Histogram &histogram, qnn::RealRange seen,
                           const qnn::Recipe &recipe, double clipWeight = 1);

/// The information lost if only `reach` bins on each side of the middle one are
/// kept, and merged into `levels`.
double measureDivergence(llvm::ArrayRef<uint64_t> counts, int reach,
                         int levels);
/// The reach that loses the least.
int findEntropyReach(llvm::ArrayRef<uint64_t> counts, int levels);

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_METHODS_H
