// Reads fuzzed samples with models that fit them, so that reading gets far.

#ifndef QOPT_TEST_FUZZ_READSAMPLES_H
#define QOPT_TEST_FUZZ_READSAMPLES_H

#include "lib/data/SampleSources.h"

namespace qopt {

inline void readSamples(llvm::StringRef path, const TensorSpec &input) {
  auto stream = llvm::expectedToOptional(
      SampleStream::open(path, input, {}, OpenBatch::OneSample));
  for (int64_t i = 0; stream && i < (*stream)->getNumBatches(); ++i)
    if (!llvm::expectedToOptional((*stream)->next()))
      return;
}

/// Tries an open batch, a fixed one, an axis more and an axis less.
inline void readSamples(llvm::StringRef path, ArrayOpener opener) {
  TensorSpec input = {"x", ElementType::Float32, {}};
  auto readers = llvm::expectedToOptional(opener(path, input));
  if (!readers)
    return;
  const NpyHeader &header = readers->front().getHeader();
  bool isFloat = header.format.kind == NumberFormat::Float;
  Shape open(header.shape.size(), kAnySize), fixed = open;
  if (!fixed.empty())
    fixed[0] = 3;
  Shape more(open.size() + 1, kAnySize);
  Shape less(
      llvm::ArrayRef(open).take_front(std::max<size_t>(open.size(), 1) - 1));

  using Type = ElementType;
  readSamples(path, {"x", isFloat ? Type::Float32 : Type::Int64, open});
  readSamples(path, {"x", isFloat ? Type::Float16 : Type::UInt8, fixed});
  readSamples(path, {"x", isFloat ? Type::Float64 : Type::Bool, more});
  readSamples(path, {"x", isFloat ? Type::Float32 : Type::Int32, less});
}

} // namespace qopt

#endif // QOPT_TEST_FUZZ_READSAMPLES_H
