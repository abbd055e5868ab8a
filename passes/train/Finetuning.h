// The ways in which a simulation learns its scales.

#ifndef QOPT_PASSES_TRAIN_FINETUNING_H
#define QOPT_PASSES_TRAIN_FINETUNING_H

#include "llvm/Support/CommandLine.h"

namespace qopt {

enum class Finetuning : uint8_t { Ste, Lsq, Tqt };

inline llvm::cl::ValuesClass getFinetuningValues() {
  return llvm::cl::values(
      clEnumValN(Finetuning::Ste, "ste", "Scales follow the observed ranges"),
      clEnumValN(Finetuning::Lsq, "lsq", "Scales are learned too"),
      clEnumValN(Finetuning::Tqt, "tqt", "Their logarithms are learned"));
}

} // namespace qopt

#endif // QOPT_PASSES_TRAIN_FINETUNING_H
