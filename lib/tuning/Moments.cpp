#include "lib/tuning/Moments.h"

#include "llvm/ADT/STLExtras.h"

#include <oneapi/dnnl/dnnl.h>

#include <numeric>

namespace qopt {

int64_t Sliding::countTaps() const {
  int64_t taps = 1;
  for (const Axis &axis : axes)
    taps *= axis.size;
  return taps;
}

Moments::Moments(Sliding given) : sliding(std::move(given)) {
  constexpr int64_t kBlockSize = 768;
  int64_t taps = sliding.countTaps(), channels = sliding.channelsPerGroup;
  // Paired weights stay in one block.
  int64_t step = std::max<int64_t>(2, kBlockSize / taps / 2 * 2);
  for (int64_t group = 0; group < sliding.numGroups; ++group) {
    for (int64_t first = 0; first < channels; first += step) {
      int64_t count = std::min(step, channels - first), size = count * taps;
      blocks.push_back({group, first, count, std::vector<float>(size),
                        std::vector<float>(size * size)});
    }
  }
}

/// For each tap of each chosen position, the pixel that it reads, or -1.
static std::vector<int64_t> findPixels(const Sliding &sliding,
                                       llvm::ArrayRef<int64_t> shape,
                                       int64_t maxRows) {
  // A prime step is in phase with no row or column.
  constexpr int64_t kStep = 1000003;
  size_t rank = sliding.axes.size();
  llvm::ArrayRef<int64_t> sizes = shape.drop_back().take_back(rank),
                          outer = shape.drop_back(rank + 1);
  int64_t positions = std::accumulate(outer.begin(), outer.end(), int64_t{1},
                                      std::multiplies<>());
  std::vector<int64_t> counts;
  for (auto [axis, size] : llvm::zip(sliding.axes, sizes)) {
    int64_t slack = size + axis.padBefore + axis.padAfter -
                    (axis.size - 1) * axis.dilation - 1;
    positions *= counts.emplace_back(slack / axis.stride + 1);
  }
  std::vector<int64_t> pixels;
  for (int64_t row = 0; row < std::min(positions, maxRows); ++row) {
    for (int64_t tap = 0, taps = sliding.countTaps(); tap < taps; ++tap) {
      int64_t position = row * kStep % positions, offsets = tap, pixel = 0,
              stride = 1;
      bool isInside = true;
      for (size_t i = rank; i-- > 0;) {
        const Sliding::Axis &axis = sliding.axes[i];
        int64_t at = position % counts[i] * axis.stride +
                     offsets % axis.size * axis.dilation - axis.padBefore;
        isInside &= at >= 0 && at < sizes[i];
        pixel += at * stride;
        stride *= sizes[i];
        position /= counts[i];
        offsets /= axis.size;
      }
      pixels.push_back(isInside ? pixel + position * stride : -1);
    }
  }
  return pixels;
}

void Moments::add(const float *input, llvm::ArrayRef<int64_t> shape,
                  int64_t maxRows) {
  std::vector<int64_t> pixels = findPixels(sliding, shape, maxRows);
  int64_t rows = static_cast<int64_t>(pixels.size()) / sliding.countTaps();
  if (rows == 0)
    return;
  std::vector<float> patches;
  for (MomentBlock &block : blocks) {
    auto size = static_cast<int64_t>(block.size());
    const float *first =
        input + block.group * sliding.channelsPerGroup + block.firstChannel;
    patches.assign(rows * size, 0);
    for (auto [i, pixel] : llvm::enumerate(pixels))
      if (pixel >= 0)
        std::copy_n(first + pixel * shape.back(), block.numChannels,
                    &patches[i * block.numChannels]);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < size; ++i)
        block.sums[i] += patches[row * size + i];
    // With valid sizes, only memory can fail.
    if (dnnl_sgemm('T', 'N', size, size, rows, 1, patches.data(), size,
                   patches.data(), size, 1, block.products.data(),
                   size) != dnnl_success)
      throw std::bad_alloc();
    block.numRows += static_cast<double>(rows);
  }
}

} // namespace qopt
