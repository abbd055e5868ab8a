// The precisions that a layer can have, and the order in which to raise them.

#ifndef QOPT_LIB_TUNING_LADDER_H
#define QOPT_LIB_TUNING_LADDER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLForwardCompat.h"

#include <array>
#include <map>
#include <set>

namespace qopt {

/// From the coarsest up. All but the last are forms of a layer's input.
enum class Precision : uint8_t { Int8, PerRow, TwoBytes, Words, Float };
constexpr std::array kInputForms = {Precision::PerRow, Precision::TwoBytes,
                                    Precision::Words};

/// Layers, by their positions.
using LayerSet = std::set<size_t>;
/// The precision of each raised layer. The others are int8.
using Choice = std::map<size_t, Precision>;

Precision getPrecision(const Choice &choice, size_t layer);
LayerSet findFloatLayers(const Choice &choice);

/// The relative noise at the outputs when one layer alone is rounded.
struct LayerNoise {
  double at(Precision precision) const {
    return precision == Precision::Float
               ? 0
               : belowFloat[llvm::to_underlying(precision)];
  }

  std::array<double, llvm::to_underlying(Precision::Float)> belowFloat = {};
};

/// What each precision that a layer can have costs beyond int8. Every layer can
/// be float, and a higher precision costs more.
using LayerCosts = std::map<Precision, double>;

/// The noise that each layer makes with this choice.
std::vector<double> listNoise(const Choice &choice,
                              llvm::ArrayRef<LayerNoise> noise);
double sumNoise(const Choice &choice, llvm::ArrayRef<LayerNoise> noise);
double sumCosts(const Choice &choice, llvm::ArrayRef<LayerCosts> costs);

/// Raises one layer further.
struct Move {
  size_t layer;
  Precision to;
  /// The noise that it removes, over what it costs.
  double yield;
};

/// The moves that take all layers to float, by falling yield. A layer skips a
/// precision if going further at once yields more.
std::vector<Move> rankMoves(llvm::ArrayRef<LayerNoise> noise,
                            llvm::ArrayRef<LayerCosts> costs);
Choice applyMoves(llvm::ArrayRef<Move> moves);

} // namespace qopt

#endif // QOPT_LIB_TUNING_LADDER_H
