// Follows each channel from the layer that makes it to those that read it, to
// find the channels that can be multiplied by a factor with no other effect.

#ifndef QOPT_PASSES_QUANTIZE_CHANNELFLOW_H
#define QOPT_PASSES_QUANTIZE_CHANNELFLOW_H

#include "dialects/qnn/ChannelMap.h"
#include "passes/quantize/Plan.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace qopt {

using qnn::ChannelMap;

/// An op that computes new values gives its result new channels, and one that
/// moves values passes their channels on. A class is the channels that must
/// share a factor.
class ChannelFlow {
public:
  struct Channel {
    /// What it may reach on samples that calibration has not seen.
    qnn::RealRange reach = {-INFINITY, INFINITY};
    float rms = 0;
    /// How widely it would vary if every input of its filter did, in a unit
    /// that its tensor's channels share. 0 if that is unknown.
    float potential = 0;
    /// Above this factor, a clip on its way would cut more than before.
    float cap = INFINITY;
  };
  /// The class of the channels whose factor must be 1.
  static constexpr int kPinned = 0;

  ChannelFlow(mlir::Block &body, const QuantizationPlan &plan);

  const ChannelMap *find(mlir::Value value) const;
  unsigned getClass(int channel) const { return classes[channel]; }
  unsigned getNumClasses() const { return classes.getNumClasses(); }

  /// The model's key `trust_channels`.
  bool trustsChannels;
  std::vector<Channel> channels;
  llvm::MapVector<mlir::Value, ChannelMap> maps;
  /// The layers whose weights can make a factor, and those that undo one.
  llvm::SmallVector<qnn::ContractionOpInterface> writers, readers;
  /// Float results that would be multiplied.
  llvm::SmallVector<mlir::Value> multiplied;
  /// Constants that are added to a channel, and so share its factor.
  llvm::SmallVector<mlir::OpOperand *> addends;

private:
  void visit(mlir::Operation *op);
  void visitLayer(qnn::ContractionOpInterface layer);
  std::optional<ChannelMap> follow(mlir::Operation *op);
  std::optional<ChannelMap> followClip(mlir::Operation *op, float min,
                                       float max);
  std::optional<ChannelMap> followSum(mlir::Operation *op);
  std::optional<ChannelMap> followProduct(qnn::MulOp op);
  std::optional<ChannelMap> followConcat(qnn::ConcatOp op);
  std::optional<ChannelMap> followAlong(mlir::Operation *op,
                                        llvm::ArrayRef<int64_t> mixedAxes,
                                        bool computes);
  std::optional<std::vector<ChannelMap>>
  alignOperands(mlir::Operation *op, std::optional<int64_t> joinedAxis);

  bool startsWithMultiply(mlir::Operation *op) const;
  void start(mlir::Value value, llvm::ArrayRef<float> potentials);
  void startAtFloatOp(mlir::Operation *op);
  /// New channels in the classes of `map`'s, with the levels of `result`.
  ChannelMap derive(ChannelMap map, mlir::Value result,
                    llvm::ArrayRef<float> potentials = {});
  std::vector<float> getPotentials(const ChannelMap &map) const;
  void pin(mlir::Value value);

  const QuantizationPlan &plan;
  llvm::IntEqClasses classes;
};

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_CHANNELFLOW_H
