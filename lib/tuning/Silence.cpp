#include "lib/tuning/Silence.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace qopt {

void SilenceMeter::add(const Batch &batch, llvm::ArrayRef<Tensor> outputs) {
  batches.push_back(batch.index);
  powers.resize(outputs.size());
  for (auto [output, own] : llvm::zip(outputs, powers)) {
    std::vector<double> values = output.toDoubles();
    own.push_back(
        std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
        static_cast<double>(std::max<size_t>(values.size(), 1)));
  }
}

llvm::DenseSet<int64_t> SilenceMeter::findSilent() const {
  constexpr double kFaint = 0.01;
  llvm::DenseSet<int64_t> silent(llvm::from_range, batches);
  for (const std::vector<double> &own : powers) {
    double mean = std::accumulate(own.begin(), own.end(), 0.0) /
                  static_cast<double>(own.size());
    for (auto [batch, power] : llvm::zip(batches, own))
      if (!(power < kFaint * mean) || std::isinf(mean))
        silent.erase(batch);
  }
  return silent;
}

} // namespace qopt
