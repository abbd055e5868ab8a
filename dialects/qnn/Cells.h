// The kinds of recurrent layers, and the functions that their gates may have.

#ifndef QOPT_DIALECTS_QNN_CELLS_H
#define QOPT_DIALECTS_QNN_CELLS_H

#include "dialects/qnn/Number.h"

namespace qopt::qnn {

struct Cell {
  /// As ONNX calls it.
  llvm::StringLiteral name;
  int64_t gates, states, activations;
  /// The rows of `diagonal`.
  int64_t diagonals;
};
inline constexpr Cell kLstm{"LSTM", 4, 2, 3, 3}, kGru{"GRU", 3, 1, 2, 1},
    kRnn{"RNN", 1, 1, 1, 0};

/// By the shape of its recurrent weights. Null if none has that shape.
const Cell *findCell(llvm::ArrayRef<int64_t> weights);

struct GateFunction {
  llvm::StringLiteral name;
  /// It takes none, an alpha, or an alpha and a beta.
  int numParameters;
  float defaultAlpha, defaultBeta;
  Number (*build)(Number x, double alpha, double beta);
};

/// Ignores the case. Null for an unknown name.
const GateFunction *findGateFunction(llvm::StringRef name);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_CELLS_H
