// The largest graphs that qopt takes. docs/onnx.md lists these.

#ifndef QOPT_DIALECTS_QNN_LIMITS_H
#define QOPT_DIALECTS_QNN_LIMITS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <string>

namespace qopt::qnn {

constexpr int64_t kMaxRank = 16;
constexpr int kMaxElementsLog2 = 34;
constexpr int64_t kMaxNodes = 500'000;
/// Of functions in ONNX, and of brackets in MLIR text.
constexpr int kMaxNesting = 64;

/// Cannot overflow. Dynamic and empty axes count as 1.
inline double countElements(llvm::ArrayRef<int64_t> shape) {
  double count = 1;
  for (int64_t size : shape)
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  return count;
}

/// Such as "rank 20, above the limit of 16"; empty for a shape within limits.
std::string describeExcess(llvm::ArrayRef<int64_t> shape);

/// For a file of MLIR, whose parser recurses at each bracket with no limit.
llvm::Error checkNesting(llvm::MemoryBufferRef file);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_LIMITS_H
