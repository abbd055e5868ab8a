// Rounds weights one at a time, and lets those not yet rounded make up for each
// error, as GPTQ does (Frantar et al., 2023).

#ifndef QOPT_LIB_TUNING_ERRORFEEDBACK_H
#define QOPT_LIB_TUNING_ERRORFEEDBACK_H

#include "lib/tuning/Moments.h"
#include "passes/quantize/Filter.h"

namespace qopt {

class ErrorFeedback {
public:
  explicit ErrorFeedback(const MomentBlock &block);

  /// `steps` are a filter's weights in the block, over its scale. They become
  /// integers. None of `pairs` passes `kMaxPairSum`. Returns the squared error
  /// that is expected in the filter's result, in a unit of the block's own.
  double round(llvm::MutableArrayRef<float> steps, int largest,
               Pairs pairs) const;

  /// The same for weights that `nearest` rounds, given each one's position.
  void round(llvm::MutableArrayRef<float> weights,
             llvm::function_ref<float(size_t, float)> nearest) const;

private:
  /// Adds what `error` in the weight of turn `i` asks of the later ones.
  void spread(size_t i, float error, float *__restrict shifts) const;

  size_t numChannels;
  /// The inputs with the most power go first, while many others can still help.
  std::vector<size_t> order;
  /// In that order, row `i` has what a unit of error in weight `i` adds to each
  /// later one.
  std::vector<float> feedback;
  /// The power of each input that the later ones cannot stand in for.
  std::vector<float> ownPowers;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_ERRORFEEDBACK_H
