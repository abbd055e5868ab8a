// The second moments of the values that a layer's filters read.

#ifndef QOPT_LIB_TUNING_MOMENTS_H
#define QOPT_LIB_TUNING_MOMENTS_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace qopt {

/// How filters slide over an input whose channels are last. A dense layer has
/// no axes.
struct Sliding {
  struct Axis {
    int64_t size, stride, dilation, padBefore, padAfter;
  };
  int64_t countTaps() const;

  std::vector<Axis> axes;
  int64_t numGroups, channelsPerGroup;
};

/// Every tap of some neighbouring channels of one group, tap by tap. Moments
/// between blocks are left out, which bounds both memory and time.
struct MomentBlock {
  size_t size() const { return sums.size(); }

  int64_t group, firstChannel, numChannels;
  std::vector<float> sums, products;
  double numRows = 0;
};

class Moments {
public:
  explicit Moments(Sliding sliding);

  /// Takes an even spread of up to `maxRows` positions of the filters.
  void add(const float *input, llvm::ArrayRef<int64_t> shape, int64_t maxRows);

  Sliding sliding;
  std::vector<MomentBlock> blocks;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_MOMENTS_H
