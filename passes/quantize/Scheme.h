// The ways in which ranges become scales.

#ifndef QOPT_PASSES_QUANTIZE_SCHEME_H
#define QOPT_PASSES_QUANTIZE_SCHEME_H

#include "llvm/Support/CommandLine.h"

namespace qopt {

enum class Scheme : uint8_t { Affine, Symmetric, Mxnet };

inline llvm::cl::ValuesClass getSchemeValues() {
  return llvm::cl::values(
      clEnumValN(Scheme::Affine, "affine",
                 "uint8 activations with a zero point (default)"),
      clEnumValN(Scheme::Symmetric, "symmetric",
                 "int8 activations with none, as TensorRT needs"),
      clEnumValN(Scheme::Mxnet, "mxnet",
                 "No zero point; uint8 for a range that is not negative"));
}

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_SCHEME_H
