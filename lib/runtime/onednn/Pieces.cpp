// A layer whose first axis is open. oneDNN makes each kernel for one shape, so
// a few kernels of fixed sizes share out the images or rows.

#include "lib/runtime/onednn/Kernels.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace qopt::runtime {
namespace {

/// Of one entry on the first axis.
int64_t countBytes(const int64_t *shape, int64_t spatialRank, DataType type) {
  bool isByte = type == DataType::U8 || type == DataType::S8;
  return std::accumulate(shape + 1, shape + spatialRank + 2,
                         int64_t{isByte ? 1 : 4}, std::multiplies<>());
}

class PiecewiseConv final : public Kernel {
public:
  PiecewiseConv(ConvDescriptor conv, const ConvConstants &constants)
      : inputBytes(
            countBytes(conv.inputShape, conv.spatialRank, conv.inputType)),
        outputBytes(
            countBytes(conv.outputShape, conv.spatialRank, conv.outputType)) {
    // A piece with this many pixels makes good use of the weights that it
    // reads.
    constexpr int64_t kEnoughPixels = 32, kSizeRatio = 4;
    int64_t pixels = std::accumulate(conv.outputShape + 1,
                                     conv.outputShape + conv.spatialRank + 1,
                                     int64_t{1}, std::multiplies<>());
    for (int64_t size = 1;; size *= kSizeRatio) {
      conv.inputShape[0] = conv.outputShape[0] = size;
      pieces.insert(pieces.begin(), {size, createConv(conv, constants)});
      if (size * pixels >= kEnoughPixels)
        break;
    }
  }

  size_t getScratchBytes() const override {
    size_t bytes = 0;
    for (const Piece &piece : pieces)
      bytes = std::max(bytes, piece.kernel->getScratchBytes());
    return bytes;
  }

  bool setShapes(const int64_t *shapes) override {
    return std::exchange(count, shapes[0]) != shapes[0];
  }

  void run(void *const *buffers, void *scratch) override {
    int64_t done = 0;
    for (const Piece &piece : pieces) {
      for (; done + piece.size <= count; done += piece.size) {
        void *parts[] = {static_cast<char *>(buffers[0]) + done * inputBytes,
                         static_cast<char *>(buffers[1]) + done * outputBytes};
        piece.kernel->run(parts, scratch);
      }
    }
  }

  std::string getImplementation() const override {
    return pieces.front().kernel->getImplementation();
  }
  std::string getSlowReason() const override {
    return pieces.front().kernel->getSlowReason();
  }
  bool hasOwnThreading() const override {
    return std::any_of(pieces.begin(), pieces.end(), [](const Piece &piece) {
      return piece.kernel->hasOwnThreading();
    });
  }

private:
  struct Piece {
    int64_t size;
    std::unique_ptr<Kernel> kernel;
  };

  int64_t inputBytes, outputBytes, count = 0;
  /// Largest first. Those with the same layout share their packed weights.
  std::vector<Piece> pieces;
};

} // namespace

std::unique_ptr<Kernel> createPiecewiseConv(const ConvDescriptor &conv,
                                            const ConvConstants &constants) {
  return std::make_unique<PiecewiseConv>(conv, constants);
}

} // namespace qopt::runtime
