// What a search has measured so far, kept in a file so that it can resume.

#ifndef QOPT_LIB_TUNING_JOURNAL_H
#define QOPT_LIB_TUNING_JOURNAL_H

#include "lib/tuning/Figures.h"
#include "lib/tuning/Ladder.h"

namespace qopt {

struct Journal {
  /// With no `path`, nothing is kept. A file of another `fingerprint` is
  /// replaced, but one that is no journal is an error.
  static llvm::Expected<Journal> open(std::string path,
                                      std::string fingerprint);
  llvm::Error save() const;

  std::string path, fingerprint;
  /// For each layer. Empty until they are estimated.
  std::vector<LayerNoise> errors = {};
  std::map<Choice, Figures> trials = {};
  /// By the raised layers, and those of them that had 8-bit weights.
  std::map<std::pair<Choice, LayerSet>, Figures> weightTrials = {};
};

} // namespace qopt

#endif // QOPT_LIB_TUNING_JOURNAL_H
