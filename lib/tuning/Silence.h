// Finds the batches on which a model finds nothing, as a detector may on most.

#ifndef QOPT_LIB_TUNING_SILENCE_H
#define QOPT_LIB_TUNING_SILENCE_H

#include "lib/data/Samples.h"

#include "llvm/ADT/DenseSet.h"

namespace qopt {

class SilenceMeter {
public:
  void add(const Batch &batch, llvm::ArrayRef<Tensor> outputs);

  /// The indices of the batches that are far below the mean at every output.
  llvm::DenseSet<int64_t> findSilent() const;

private:
  std::vector<int64_t> batches;
  /// For each output, the mean square in each batch.
  std::vector<std::vector<double>> powers;
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_SILENCE_H
