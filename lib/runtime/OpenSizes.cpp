#include "lib/runtime/OpenSizes.h"

#include <algorithm>

namespace qopt::runtime {

/// False if it overflows.
static bool applyOperator(SizeOperator how, int64_t lhs, int64_t rhs,
                          int64_t &result) {
  switch (how) {
  case SizeOperator::Add:
    return !__builtin_add_overflow(lhs, rhs, &result);
  case SizeOperator::Multiply:
    return !__builtin_mul_overflow(lhs, rhs, &result);
  case SizeOperator::Divide:
    result = rhs > 0 ? lhs / rhs - (lhs % rhs < 0 ? 1 : 0) : 0;
    return true;
  default:
    result = std::max(lhs, rhs);
    return true;
  }
}

const char *OpenSizes::compute(const SizeTable &table,
                               const std::vector<int64_t> &dims) {
  if (std::any_of(dims.begin(), dims.end(),
                  [](int64_t dim) { return dim < 0; }))
    return "a size is negative";
  const auto *step = reinterpret_cast<const int64_t *>(&table + 1);
  const int64_t *condition = step + 3 * table.numSteps;
  const int64_t *outputs = condition + 2 * table.numConditions;
  const auto *texts =
      reinterpret_cast<const char *>(outputs + table.numOutputDims);

  numbers = dims;
  bool fits = true;
  for (; step != condition; step += 3) {
    int64_t result = step[1];
    if (auto how = static_cast<SizeOperator>(step[0]);
        how != SizeOperator::Constant)
      fits &= applyOperator(how, numbers[step[1]], numbers[step[2]], result);
    numbers.push_back(result);
  }
  for (; condition != outputs; condition += 2)
    if (numbers[condition[0]] < 0)
      return texts + condition[1];
  if (!fits)
    return "they are too large";
  outputDims.clear();
  for (int64_t i = 0; i < table.numOutputDims; ++i)
    outputDims.push_back(numbers[outputs[i]]);
  arenaBytes = numbers[table.arenaBytes];
  return nullptr;
}

} // namespace qopt::runtime
