// Decides, from outputs back to inputs, where a float graph should be 8-bit.

#ifndef QOPT_PASSES_QUANTIZE_PLAN_H
#define QOPT_PASSES_QUANTIZE_PLAN_H

#include "dialects/qnn/Graph.h"

namespace qopt {

/// What the users of one float tensor need of it.
struct Demand {
  /// Some user reads it in 8 bits.
  bool wantsInt8 = false;
  /// An 8-bit layer depends on it, through any ops.
  bool reachesLayer = false;
  /// It goes to an output with no 8-bit layer in between, so rounding it would
  /// lose accuracy and save nothing.
  bool reachesOutput = false;
  /// A reader needs values far smaller than its range, which 8 bits would lose.
  bool isReadFinely = false;
  /// It goes to a softmax or an exponential with no layer in between.
  bool feedsSoftmax = false;
  /// It has one reader, which could take it unrounded.
  bool hasOneReader = false;
  /// The range that its 8-bit form must cover. That is less than its own if,
  /// say, a relu follows.
  std::optional<qnn::RealRange> range;
  /// It is a part of a sum, with no calibrated range; `range` is the sum's.
  bool isPartialSum = false;
};

class QuantizationPlan {
public:
  /// The steps before rounding ignore fallbacks, so that one prepared graph
  /// serves any choice of them.
  explicit QuantizationPlan(mlir::Block &body, bool withFallbacks = false);

  /// Every op that has an int8 form takes it.
  bool isFull() const { return full; }
  Demand getDemand(mlir::Value value) const { return demands.lookup(value); }
  /// Why `op` should stay float whatever its operands are, or nothing.
  llvm::StringRef getFloatReason(mlir::Operation *op) const {
    return floatReasons.lookup(op);
  }
  /// The add that holds the separated bias of an 8-bit layer, or null.
  qnn::AddOp getBiasAdd(mlir::Operation *layer) const {
    return biasAdds.lookup(layer);
  }
  /// The tensors whose ranges become 8-bit scales, in order.
  std::vector<mlir::Value> findScaleOwners() const;

private:
  llvm::StringRef findRequest(mlir::Operation *op) const;
  bool fallsBack(mlir::Operation *op) const;
  bool staysWide(mlir::Value value) const;
  void findLayers();
  void settleRange(mlir::Value value);
  llvm::StringRef findFloatReason(mlir::Operation *op) const;
  void passDemandToOperands(mlir::Operation *op);

  mlir::Block &body;
  bool withFallbacks, full;
  llvm::DenseMap<mlir::Value, Demand> demands;
  llvm::DenseMap<mlir::Operation *, llvm::StringRef> floatReasons;
  llvm::DenseMap<mlir::Operation *, qnn::AddOp> biasAdds;
};

/// Gives the recipe key `fallback` to a layer with its pad and bias, and says
/// why if there is a `reason`.
void setFallback(mlir::Operation *layer, llvm::StringRef reason = "");

/// Whether the scale of `whole` would leave `part` fewer than 4 bits.
inline bool isFarNarrower(qnn::RealRange part, qnn::RealRange whole) {
  return part.getWidth() > 0 && whole.getWidth() > 16 * part.getWidth();
}

/// The calibrated levels of a layer's input channels, if they are its last
/// axis. Warns if there are none.
std::optional<qnn::ChannelLevels>
findInputLevels(qnn::ContractionOpInterface layer);

/// A tensor's own range, or else that of the tensor whose values it selects.
std::optional<qnn::RealRange> findRange(mlir::Value value);
qnn::RealRange measureRange(mlir::ElementsAttr floats);
bool isFiniteConstant(mlir::Value value);

/// Whether calibration saw only one value, or one for each channel.
bool wasConstant(mlir::Value value);
/// The same for an argument, which must be real.
bool isConstantInput(mlir::Value input);

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_PLAN_H
