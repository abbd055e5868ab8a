// What follows from the inputs' shapes, for a model that leaves them open.

#ifndef QOPT_LIB_RUNTIME_OPENSIZES_H
#define QOPT_LIB_RUNTIME_OPENSIZES_H

#include "lib/runtime/Abi.h"

#include <vector>

namespace qopt::runtime {

struct OpenSizes {
  /// `dims` are all those of all inputs. Gives why the model cannot take them,
  /// or null.
  const char *compute(const SizeTable &table, const std::vector<int64_t> &dims);

  /// What the compiled code reads.
  std::vector<int64_t> numbers;
  std::vector<int64_t> outputDims;
  int64_t arenaBytes = 0;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_OPENSIZES_H
