// The `qnn.*` attributes that name and describe tensors.

#ifndef QOPT_DIALECTS_QNN_ANNOTATIONS_H
#define QOPT_DIALECTS_QNN_ANNOTATIONS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

#include <cmath>

namespace qopt::qnn {

constexpr llvm::StringLiteral kNameAttr = "qnn.name";
constexpr llvm::StringLiteral kRangeAttr = "qnn.range";
constexpr llvm::StringLiteral kChosenRangeAttr = "qnn.chosen_range";
constexpr llvm::StringLiteral kChannelsAttr = "qnn.channels";
constexpr llvm::StringLiteral kRoundedAttr = "qnn.rounded";
constexpr llvm::StringLiteral kBlocksAttr = "qnn.blocks";
constexpr llvm::StringLiteral kDimsAttr = "qnn.dims";
constexpr llvm::StringLiteral kRecipeAttr = "qnn.recipe";
constexpr llvm::StringLiteral kFurtherResultsAttr = "qnn.further_results";
constexpr llvm::StringLiteral kSliceStepAttr = "qnn.slice_step";
constexpr llvm::StringLiteral kFloatReasonAttr = "qnn.float_reason";
/// On a function that is about to be lowered: its float dense layers read their
/// weights where they are, rather than a packed copy.
constexpr llvm::StringLiteral kWeightsInPlaceAttr = "qnn.weights_in_place";

inline bool readsWeightsInPlace(mlir::Operation *op) {
  return op->getParentOp()->hasAttr(kWeightsInPlaceAttr);
}

struct RealRange {
  bool isFinite() const { return std::isfinite(min) && std::isfinite(max); }
  double getWidth() const { return double{max} - min; }
  double getMagnitude() const { return std::max(-min, max); }
  float min, max;
};

/// One entry for each index of a tensor's last axis.
struct ChannelLevels {
  /// Whether it has all five rows, each for `numChannels`.
  bool isComplete(size_t numChannels) const {
    return llvm::all_equal({numChannels, peaks.size(), rms.size(), mins.size(),
                            maxs.size(), means.size()});
  }
  /// Follows a multiply of each channel by its positive factor.
  void scale(llvm::ArrayRef<float> factors);

  /// The largest magnitude, and the root of the mean square.
  std::vector<float> peaks, rms;
  /// These three may be empty.
  std::vector<float> mins, maxs, means;
};

/// Annotations are on a function argument, or on the op that defines a value.
/// Those of its later results are in `qnn.further_results`.
mlir::Attribute getAnnotation(mlir::Value value, llvm::StringRef key);
/// A null `attribute` removes it.
void setAnnotation(mlir::Value value, llvm::StringRef key,
                   mlir::Attribute attribute);

/// Null if the tensor has no name.
mlir::StringAttr getTensorName(mlir::Value value);
void setTensorName(mlir::Value value, const llvm::Twine &name);
std::optional<RealRange> getCalibratedRange(mlir::Value value);
void setCalibratedRange(mlir::Value value, RealRange range);
/// What a calibration method says to keep, or else the calibrated range.
std::optional<RealRange> getChosenRange(mlir::Value value);
void setChosenRange(mlir::Value value, RealRange range);
void setChannelLevels(mlir::Value value, const ChannelLevels &levels);
std::optional<ChannelLevels> getChannelLevels(mlir::Value value);
/// They are large, so they go once the last decision is made.
void removeChannelLevels(mlir::Value value);

/// Gives `to` the name, statistics and recipe of `from`, which is left with
/// none.
void moveIdentity(mlir::Value from, mlir::Value to);

/// Visits the arguments and op results of a function, in order.
void forEachValue(mlir::Operation *function,
                  llvm::function_ref<void(mlir::Value)> visit);

mlir::LogicalResult verifyAnnotation(mlir::Operation *op,
                                     mlir::NamedAttribute attribute);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_ANNOTATIONS_H
