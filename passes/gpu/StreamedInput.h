// How TMA reads a convolution's windows.

#ifndef QOPT_PASSES_GPU_STREAMEDINPUT_H
#define QOPT_PASSES_GPU_STREAMEDINPUT_H

#include "passes/gpu/ConvParts.h"

namespace qopt::simt {

/// A *tap* here is one position of the window. Where the taps of the last axis
/// are short and lie side by side, they count as one.
class StreamedInput {
public:
  /// Nothing if the windows are beyond TMA's limits.
  static std::optional<StreamedInput> plan(kernel::ConvOp op);

  TensorMap getMap(int64_t boxRows) const;
  int64_t countSteps() const { return taps * stepsPerTap; }

  /// Where the window of `pixel` starts on each axis, and then its image. With
  /// no axes, that is the pixel.
  llvm::SmallVector<Int> locate(Int pixel) const;
  /// How far from there `step` reads on each axis.
  llvm::SmallVector<Int> findShifts(Int step) const;
  /// The first element that it reads of a tap.
  Int findChannel(Int group, Int step) const;

  /// TMA pads with 0, so the zero point is owed only for the taps inside the
  /// image. Pixels that lose the same taps are of one class. This gives what to
  /// add to the sums, as `[class][filter]`.
  std::vector<int32_t> listCorrections(llvm::ArrayRef<int8_t> weights,
                                       int32_t zeroPoint) const;
  Int classify(Int pixel) const;

  /// Of one step, of one tap, and the number of each.
  int64_t stepBytes = 0, tapBytes = 0, stepsPerTap = 0, taps = 1;

private:
  struct Axis {
    /// The most taps that a window loses at either end.
    int64_t countLost(int64_t padding) const {
      return llvm::divideCeilSigned(padding, dilation);
    }
    int64_t countClasses() const {
      return (countLost(before) + 1) * (countLost(after) + 1);
    }
    int64_t getReach() const { return (taps - 1) * dilation; }

    Size size, results, strideBytes;
    int64_t taps, step, dilation, before, after;
  };

  bool fitsLimits() const;
  int64_t countClasses() const;

  /// Innermost first. A layer that reads each pixel in its place has none.
  llvm::SmallVector<Axis, 3> axes;
  Size images, imageBytes;
  int64_t groups = 1, elementBytes = 1;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_STREAMEDINPUT_H
