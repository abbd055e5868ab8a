#include "passes/codegen/SizeProgram.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <cstring>

namespace qopt {

int64_t SizeProgram::add(Operator how, int64_t lhs, int64_t rhs) {
  auto [entry, isNew] =
      positions.try_emplace({how, lhs, rhs}, numDims + positions.size());
  if (isNew)
    steps.insert(steps.end(), {static_cast<int64_t>(how), lhs, rhs});
  return entry->second;
}

int64_t SizeProgram::add(const Size &size) {
  return size.fold(
      [&](const Size &leaf) -> int64_t {
        std::optional<unsigned> dimension = leaf.getDimension();
        return dimension ? *dimension : add(Operator::Constant, leaf.get(), 0);
      },
      [&](Size::Operator how, int64_t lhs, int64_t rhs) {
        return add(how == Size::Operator::Add        ? Operator::Add
                   : how == Size::Operator::Multiply ? Operator::Multiply
                                                     : Operator::Divide,
                   lhs, rhs);
      });
}

void SizeProgram::addCondition(const Size &size, llvm::StringRef refusal) {
  conditions.insert(conditions.end(),
                    {add(size), static_cast<int64_t>(refusals.size())});
  refusals += refusal.str() + '\0';
}

std::vector<int64_t> SizeProgram::finish(int64_t arenaBytes) const {
  auto count = [](size_t size) { return static_cast<int64_t>(size); };
  runtime::SizeTable head{numDims, count(positions.size()),
                          count(conditions.size() / 2),
                          count(outputDims.size()), arenaBytes};
  auto words =
      llvm::bit_cast<std::array<int64_t, sizeof(head) / sizeof(int64_t)>>(head);
  std::vector<int64_t> table(words.begin(), words.end());
  llvm::append_range(
      table, llvm::concat<const int64_t>(steps, conditions, outputDims));
  size_t textStart = table.size();
  table.resize(textStart + refusals.size() / sizeof(int64_t) + 1);
  std::memcpy(&table[textStart], refusals.data(), refusals.size());
  return table;
}

} // namespace qopt
