// oneDNN passes int32 results through f32, which rounds those beyond 2^24. Real
// data hardly ever gets there, so such results are found and summed again.

#include "lib/runtime/Threads.h"
#include "lib/runtime/onednn/Kernels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace qopt::runtime {
namespace {

constexpr int64_t kExactInFloat = 1 << 24;

int64_t multiplyAll(const int64_t *values, int64_t count) {
  return std::accumulate(values, values + count, int64_t{1},
                         std::multiplies<>());
}

/// The most that a byte can differ from `zeroPoint`.
int64_t getReach(int64_t zeroPoint) {
  return std::max(std::abs(zeroPoint), std::abs(UINT8_MAX - zeroPoint));
}

struct Bounds {
  int64_t sum = 0;
  /// On what a kernel may add to a sum in f32.
  int64_t correction = 0;
};

struct ConvSums {
  static constexpr int kOutput = 1;

  int64_t getCount() const {
    return multiplyAll(conv.outputShape, conv.spatialRank + 2);
  }
  int64_t getDepth() const {
    return multiplyAll(conv.weightsShape + 1, conv.spatialRank + 1);
  }

  /// Some kernels subtract the zero point's share from a sum that they have
  /// already rounded.
  Bounds getBounds() const {
    int64_t channels = conv.weightsShape[conv.spatialRank + 1];
    const int8_t *next = weights;
    Bounds largest;
    for (int64_t filter = 0; filter < conv.weightsShape[0]; ++filter) {
      int64_t magnitudes = 0, tapSums = 0;
      for (const int8_t *end = next + getDepth(); next < end;
           next += channels) {
        tapSums += std::abs(std::accumulate(next, next + channels, int64_t{0}));
        for (int64_t i = 0; i < channels; ++i)
          magnitudes += std::abs(next[i]);
      }
      largest.sum = std::max(largest.sum, magnitudes * UINT8_MAX);
      largest.correction =
          std::max(largest.correction, tapSums * conv.inputZeroPoint);
    }
    return largest;
  }

  int64_t compute(void *const *buffers, int64_t index) const {
    int64_t rank = conv.spatialRank, filters = conv.weightsShape[0];
    int64_t channels = conv.weightsShape[rank + 1], filter = index % filters;
    int64_t group = filter / (filters / conv.groups);
    int64_t taps = multiplyAll(conv.weightsShape + 1, rank), sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      int64_t pixel = findInputPixel(index / filters, tap);
      if (pixel < 0)
        continue;
      const uint8_t *x = static_cast<uint8_t *>(buffers[0]) +
                         (pixel * conv.groups + group) * channels;
      const int8_t *w = weights + (filter * taps + tap) * channels;
      for (int64_t i = 0; i < channels; ++i)
        sum += int64_t{x[i] - conv.inputZeroPoint} * w[i];
    }
    return sum;
  }

  /// Negative in the padding.
  int64_t findInputPixel(int64_t outputPixel, int64_t tap) const {
    int64_t pixel = 0, stride = 1;
    for (int64_t axis = conv.spatialRank; axis > 0; --axis) {
      int64_t at =
          outputPixel % conv.outputShape[axis] * conv.strides[axis - 1] +
          tap % conv.weightsShape[axis] * conv.dilations[axis - 1] -
          conv.padsBefore[axis - 1];
      if (at < 0 || at >= conv.inputShape[axis])
        return -1;
      pixel += at * stride;
      stride *= conv.inputShape[axis];
      outputPixel /= conv.outputShape[axis];
      tap /= conv.weightsShape[axis];
    }
    return pixel + outputPixel * stride;
  }

  ConvDescriptor conv;
  const int8_t *weights;
};

struct MatMulSums {
  static constexpr int kOutput = 2;

  int64_t getCount() const {
    return product.batch * product.rows * product.columns;
  }
  int64_t getDepth() const { return product.depth; }
  Bounds getBounds() const {
    return {product.depth * getReach(product.lhsZeroPoint) *
            getReach(product.rhsZeroPoint - INT8_MIN)};
  }

  int64_t compute(void *const *buffers, int64_t index) const {
    int64_t row = index / product.columns, sum = 0;
    const uint8_t *x = static_cast<uint8_t *>(buffers[0]) + row * product.depth;
    const int8_t *y = static_cast<int8_t *>(buffers[1]) +
                      row / product.rows * product.depth * product.columns +
                      index % product.columns;
    for (int64_t i = 0; i < product.depth; ++i)
      sum += int64_t{x[i] - product.lhsZeroPoint} *
             (y[i * product.columns] - product.rhsZeroPoint);
    return sum;
  }

  MatMulDescriptor product;
};

template <typename Sums>
class ExactSums final : public Kernel {
public:
  ExactSums(std::unique_ptr<Kernel> kernel, Sums sums, Bounds bounds)
      : kernel(std::move(kernel)), sums(sums) {
    // Where weights are split, each half's sum is rounded too. With its share
    // of the correction, it is within a byte per product of half the whole.
    int64_t limit = std::min(kExactInFloat,
                             2 * (kExactInFloat - UINT8_MAX * sums.getDepth()));
    trusted =
        static_cast<int32_t>(std::max<int64_t>(0, limit - bounds.correction));
  }

  size_t getScratchBytes() const override { return kernel->getScratchBytes(); }
  std::string getImplementation() const override {
    return kernel->getImplementation();
  }
  std::string getSlowReason() const override {
    return trusted > 0
               ? kernel->getSlowReason()
               : "a layer that sums " + std::to_string(sums.getDepth()) +
                     " products is slow: oneDNN would round them";
  }

  void run(void *const *buffers, void *scratch) override {
    kernel->run(buffers, scratch);
    void *arguments[] = {this, const_cast<void **>(buffers)};
    runParallel(repair, arguments, sums.getCount());
  }

private:
  static void repair(void *const *arguments, int64_t begin, int64_t end) {
    const auto &self = *static_cast<ExactSums *>(arguments[0]);
    auto *buffers = static_cast<void *const *>(arguments[1]);
    auto *results = static_cast<int32_t *>(buffers[Sums::kOutput]);
    auto isSuspect = [trusted = self.trusted](int32_t sum) {
      return sum >= trusted || sum <= -trusted;
    };
    // Unlike a search, a count vectorizes.
    if (std::count_if(results + begin, results + end, isSuspect) == 0)
      return;
    for (int64_t i = begin; i < end; ++i)
      if (isSuspect(results[i]))
        results[i] = static_cast<int32_t>(self.sums.compute(buffers, i));
  }

  std::unique_ptr<Kernel> kernel;
  Sums sums;
  /// Results of a smaller magnitude are exact.
  int32_t trusted;
};

template <typename Sums>
std::unique_ptr<Kernel> repairIfNeeded(std::unique_ptr<Kernel> kernel,
                                       Sums sums) {
  Bounds bounds = sums.getBounds();
  if (bounds.sum <= kExactInFloat)
    return kernel;
  return std::make_unique<ExactSums<Sums>>(std::move(kernel), sums, bounds);
}

bool returnsPlainSums(const ConvDescriptor &conv,
                      const ConvConstants &constants) {
  int64_t filters = conv.weightsShape[0];
  return !constants.finish &&
         constants.extension.activation == Activation::None &&
         conv.inputType != DataType::F32 && conv.outputType == DataType::S32 &&
         !conv.hasSum && conv.outputZeroPoint == 0 && conv.min == -INFINITY &&
         conv.max == INFINITY &&
         std::count(constants.scales, constants.scales + filters, 1) ==
             filters &&
         std::count(constants.bias, constants.bias + filters, 0) == filters;
}

} // namespace

std::unique_ptr<Kernel> withExactSums(std::unique_ptr<Kernel> kernel,
                                      const ConvDescriptor &conv,
                                      const ConvConstants &constants) {
  if (!returnsPlainSums(conv, constants))
    return kernel;
  return repairIfNeeded(
      std::move(kernel),
      ConvSums{conv, static_cast<const int8_t *>(constants.weights)});
}

std::unique_ptr<Kernel> withExactSums(std::unique_ptr<Kernel> kernel,
                                      const MatMulDescriptor &product) {
  if (product.outputType != DataType::S32)
    return kernel;
  return repairIfNeeded(std::move(kernel), MatMulSums{product});
}

} // namespace qopt::runtime
