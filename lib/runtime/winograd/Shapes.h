// The layers that the Winograd kernel takes.

#ifndef QOPT_LIB_RUNTIME_WINOGRAD_SHAPES_H
#define QOPT_LIB_RUNTIME_WINOGRAD_SHAPES_H

#include "lib/runtime/Abi.h"

#include <initializer_list>

namespace qopt::runtime::winograd {

/// Channels per step: one vector of inputs, or two of sums.
constexpr int64_t kBlock = kFinishChannels;
/// With fewer, the gain is small, and such layers hold most of a network's
/// weights, which would take 3.6 times the memory.
constexpr int64_t kMinTiles = 64;
/// With fewer, the transforms cost more than the products save.
constexpr int64_t kMinChannels = 32;
/// With more, four times the accumulator could overflow.
constexpr int64_t kMaxChannels = 1024;

inline int64_t countTiles(const ConvDescriptor &conv) {
  return conv.outputShape[0] * ((conv.outputShape[1] + 1) / 2) *
         ((conv.outputShape[2] + 1) / 2);
}

inline bool suitsKernel(const ConvDescriptor &conv) {
  if (conv.inputType != DataType::U8 || conv.spatialRank != 2 ||
      conv.groups != 1)
    return false;
  for (int axis : {0, 1})
    if (conv.weightsShape[1 + axis] != 3 || conv.strides[axis] != 1 ||
        conv.dilations[axis] != 1)
      return false;
  int64_t inputs = conv.inputShape[3], outputs = conv.outputShape[3];
  return inputs % kBlock == 0 && outputs % kBlock == 0 &&
         inputs >= kMinChannels && inputs <= kMaxChannels &&
         (isOpen(conv) || countTiles(conv) >= kMinTiles);
}

} // namespace qopt::runtime::winograd

#endif // QOPT_LIB_RUNTIME_WINOGRAD_SHAPES_H
