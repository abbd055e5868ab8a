// Builds the table from which the runtime computes a model's open sizes.

#ifndef QOPT_PASSES_CODEGEN_SIZEPROGRAM_H
#define QOPT_PASSES_CODEGEN_SIZEPROGRAM_H

#include "dialects/qnn/Size.h"
#include "lib/runtime/Abi.h"

#include <map>
#include <vector>

namespace qopt {

/// On a GPU's function: the positions of the bytes of each port, and then of
/// the arena.
constexpr llvm::StringLiteral kBufferBytesAttr = "kernel.buffer_bytes";

/// Numbers are named by their positions in the list that the runtime computes.
class SizeProgram {
public:
  using Operator = runtime::SizeOperator;

  explicit SizeProgram(int64_t numDims) : numDims(numDims) {}

  int64_t add(const Size &size);
  int64_t add(Operator how, int64_t lhs, int64_t rhs);
  void addCondition(const Size &size, llvm::StringRef refusal);
  void addOutputDim(const Size &size) { outputDims.push_back(add(size)); }

  /// As `runtime::SizeTable` describes it.
  std::vector<int64_t> finish(int64_t arenaBytes) const;

private:
  int64_t numDims;
  std::vector<int64_t> steps, conditions, outputDims;
  std::map<std::tuple<Operator, int64_t, int64_t>, int64_t> positions;
  std::string refusals;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_SIZEPROGRAM_H
