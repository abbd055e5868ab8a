#include "lib/tuning/Ladder.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numeric>

using llvm::ArrayRef;

namespace qopt {

Precision getPrecision(const Choice &choice, size_t layer) {
  auto found = choice.find(layer);
  return found == choice.end() ? Precision::Int8 : found->second;
}

LayerSet findFloatLayers(const Choice &choice) {
  LayerSet layers;
  for (auto [layer, precision] : choice)
    if (precision == Precision::Float)
      layers.insert(layer);
  return layers;
}

std::vector<double> listNoise(const Choice &choice,
                              ArrayRef<LayerNoise> noise) {
  std::vector<double> left;
  for (auto [layer, own] : llvm::enumerate(noise))
    left.push_back(own.at(getPrecision(choice, layer)));
  return left;
}

double sumNoise(const Choice &choice, ArrayRef<LayerNoise> noise) {
  std::vector<double> left = listNoise(choice, noise);
  return std::accumulate(left.begin(), left.end(), 0.0);
}

double sumCosts(const Choice &choice, ArrayRef<LayerCosts> costs) {
  double sum = 0;
  for (auto [layer, precision] : choice)
    sum += costs[layer].at(precision);
  return sum;
}

std::vector<Move> rankMoves(ArrayRef<LayerNoise> noise,
                            ArrayRef<LayerCosts> costs) {
  std::vector<Move> moves;
  for (auto [layer, own, prices] : llvm::enumerate(noise, costs)) {
    double paid = 0;
    for (Precision now = Precision::Int8; now != Precision::Float;) {
      Move best{layer, Precision::Float, -INFINITY};
      for (auto [to, price] : prices)
        if (double yield = (own.at(now) - own.at(to)) / (price - paid);
            to > now && yield >= best.yield)
          best = {layer, to, yield};
      moves.push_back(best);
      now = best.to;
      paid = prices.at(now);
    }
  }
  llvm::stable_sort(
      moves, [](const Move &a, const Move &b) { return a.yield > b.yield; });
  return moves;
}

Choice applyMoves(ArrayRef<Move> moves) {
  Choice choice;
  for (const Move &move : moves)
    choice[move.layer] = std::max(getPrecision(choice, move.layer), move.to);
  return choice;
}

} // namespace qopt
