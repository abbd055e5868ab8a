// Winograd's F(2x2, 3x3) in integers: 16 products per 2x2 tile, instead of 36.
//
// Without VNNI, an 8-bit product costs two multiplier slots per 32 and a 16-bit
// one costs one per 16, so the wider transformed values come free. With the
// weights' transform doubled on each axis everything is an integer, and the
// result is exactly four times the direct convolution's accumulator.

#include "lib/runtime/winograd/Winograd.h"

#include "lib/runtime/Threads.h"
#include "lib/runtime/winograd/Shapes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <immintrin.h>
#include <vector>

#define QOPT_AVX2 __attribute__((target("avx2")))

namespace qopt::runtime {
namespace {
using namespace winograd;

using Shorts = int16_t __attribute__((vector_size(32)));
/// Unsigned, since sums may wrap on the way to a result that fits.
using Sums = uint32_t __attribute__((vector_size(32)));

/// The elements of a transformed 4x4 tile.
constexpr int64_t kPoints = 16;
/// Tiles per product kernel, whose sums fill twelve of the sixteen registers.
constexpr int64_t kMaxRows = 6;
/// Tiles transformed at a time, so that they stay in the L2 cache.
constexpr int64_t kChunk = 30;

int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Part `index` of `count` near-equal parts of `[0, size)`.
std::pair<int64_t, int64_t> getPart(int64_t size, int64_t index,
                                    int64_t count) {
  return {size * index / count, size * (index + 1) / count};
}

/// `sums[row] = inputs[row] x weights` at one point, for one output block.
template <int Rows>
QOPT_AVX2 void multiply(const int16_t *inputs, const Shorts *weights,
                        int64_t channels, Sums *sums) {
  Sums low[Rows] = {}, high[Rows] = {};
  for (int64_t channel = 0; channel < channels; channel += 2, weights += 2) {
    auto first = __m256i(weights[0]), second = __m256i(weights[1]);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      int32_t pair = 0;
      std::memcpy(&pair, inputs + row * channels + channel, sizeof(pair));
      __m256i both = _mm256_set1_epi32(pair);
      low[row] += Sums(_mm256_madd_epi16(both, first));
      high[row] += Sums(_mm256_madd_epi16(both, second));
      // Keeps the rows in order; interleaving them would spill the sums.
      asm volatile("" : "+x"(low[row]), "+x"(high[row]));
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    *sums++ = low[row];
    *sums++ = high[row];
  }
}

constexpr std::array kMultiply = {multiply<1>, multiply<2>, multiply<3>,
                                  multiply<4>, multiply<5>, multiply<6>};

class WinogradConv final : public Kernel {
public:
  WinogradConv(const ConvDescriptor &conv, const ConvConstants &constants)
      : conv(conv), inputChannels(conv.inputShape[3]),
        outputChannels(conv.outputShape[3]), scales(constants.scales),
        bias(constants.bias), finishTask(constants.finish),
        numFinishBuffers(constants.extension.numFinishBuffers),
        padding(inputChannels, static_cast<uint8_t>(conv.inputZeroPoint)) {
    if (!isOpen(conv))
      shareOut();
    const auto *weights = static_cast<const int8_t *>(constants.weights);
    packed = static_cast<const Shorts *>(constants.packed.get(
        "winograd", kPoints * inputChannels * outputChannels * sizeof(int16_t),
        [&](void *memory) {
          for (int64_t output = 0; output < outputChannels; ++output)
            for (int64_t input = 0; input < inputChannels; ++input)
              packFilter(weights + output * 9 * inputChannels + input, output,
                         input, static_cast<int16_t *>(memory));
        }));
  }

  size_t getScratchBytes() const override {
    return numThreads * getPartBytes();
  }

  bool setShapes(const int64_t *shapes) override {
    constexpr int64_t kRank = 4;
    if (std::equal(shapes, shapes + kRank, conv.inputShape))
      return false;
    std::copy_n(shapes, kRank, conv.inputShape);
    std::copy_n(shapes + kRank, kRank, conv.outputShape);
    shareOut();
    return true;
  }

  void run(void *const *buffers, void *scratch) override {
    void *arguments[] = {this, const_cast<void **>(buffers), scratch};
    auto task = [](void *const *arguments, int64_t begin, int64_t end) {
      const auto &self = *static_cast<WinogradConv *>(arguments[0]);
      for (int64_t part = begin; part < end; ++part)
        self.runPart(part, static_cast<void **>(arguments[1]),
                     static_cast<char *>(arguments[2]) +
                         part * self.getPartBytes());
    };
    runParallel(task, arguments, tileParts * channelParts);
  }

  std::string getImplementation() const override { return "Winograd avx2"; }
  std::string getSlowReason() const override { return ""; }
  bool hasOwnThreading() const override { return false; }

private:
  struct Position {
    int64_t image, y, x;
  };

  /// The sums of one block of channels, for the pixels of a chunk.
  struct alignas(kAlignment) Results {
    Sums sums[4 * kChunk][2];
    /// Of each pixel in the output.
    int64_t offsets[4 * kChunk];
    int64_t count;
  };

  void shareOut() {
    numTiles = countTiles(conv);
    tileParts = std::clamp<int64_t>(numTiles / kMinTiles, 1, numThreads);
    channelParts = std::min(numThreads / tileParts, outputChannels / kBlock);
  }

  /// The top left output of a tile.
  Position locate(int64_t tile) const {
    int64_t rows = divideUp(conv.outputShape[1], 2);
    int64_t columns = divideUp(conv.outputShape[2], 2);
    return {tile / columns / rows, tile / columns % rows * 2,
            tile % columns * 2};
  }

  // One cache line more than a chunk needs keeps the points in different sets.
  int64_t getInputsPerPoint() const { return kChunk * inputChannels + 32; }
  static constexpr int64_t kSumsPerPoint = (kChunk + 1) * 2;
  size_t getTransformBytes() const {
    return kPoints * (kSumsPerPoint * sizeof(Sums) +
                      getInputsPerPoint() * sizeof(int16_t));
  }
  /// The transforms, and then the list of buffers for `finishTask`.
  size_t getPartBytes() const {
    return getTransformBytes() +
           kAlignment *
               divideUp((numFinishBuffers + 2) * int64_t{sizeof(void *)},
                        kAlignment);
  }

  /// Stores as [output block][point][input pair][output][input of the pair].
  void packFilter(const int8_t *taps, int64_t output, int64_t input,
                  int16_t *filters) const {
    auto transform = [](int a, int b, int c) {
      return std::array{2 * a, a + b + c, a - b + c, 2 * c};
    };
    std::array<int, 4> rows[3];
    for (auto &row : rows) {
      row = transform(taps[0], taps[inputChannels], taps[2 * inputChannels]);
      taps += 3 * inputChannels;
    }
    int16_t *first = filters +
                     output / kBlock * kPoints * inputChannels * kBlock +
                     (input / 2 * kBlock + output % kBlock) * 2 + input % 2;
    for (int64_t x = 0; x < 4; ++x) {
      std::array column = transform(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < 4; ++y)
        first[(y * 4 + x) * inputChannels * kBlock] =
            static_cast<int16_t>(column[y]);
    }
  }

  void runPart(int64_t part, void *const *buffers, char *scratch) const {
    const auto *input = static_cast<const uint8_t *>(buffers[0]);
    Results results;
    auto *finishBuffers =
        reinterpret_cast<void **>(scratch + getTransformBytes());
    std::copy_n(buffers + 1, numFinishBuffers, finishBuffers);
    finishBuffers[numFinishBuffers] = results.sums;
    finishBuffers[numFinishBuffers + 1] = results.offsets;
    auto *sums = reinterpret_cast<Sums *>(scratch);
    auto *inputs = reinterpret_cast<int16_t *>(sums + kPoints * kSumsPerPoint);
    auto [firstTile, endTile] = getPart(numTiles, part % tileParts, tileParts);
    auto [firstBlock, endBlock] =
        getPart(outputChannels / kBlock, part / tileParts, channelParts);
    int64_t numChunks = divideUp(endTile - firstTile, kChunk);
    for (int64_t chunk = 0; chunk < numChunks; ++chunk) {
      auto [begin, end] = getPart(endTile - firstTile, chunk, numChunks);
      int64_t count = end - begin;
      Position positions[kChunk];
      for (int64_t i = 0; i < count; ++i) {
        positions[i] = locate(firstTile + begin + i);
        transformInput(input, positions[i], inputs + i * inputChannels);
      }
      for (int64_t block = firstBlock; block < endBlock; ++block) {
        multiplyChunk(inputs, count, block, sums);
        results.count = 0;
        for (int64_t i = 0; i < count; ++i)
          transformOutput(sums + 2 * i, positions[i], results);
        if (finishTask)
          finishTask(finishBuffers, block * kBlock, results.count);
        else
          applyPostOps(results, block * kBlock,
                       static_cast<uint8_t *>(buffers[1]));
      }
    }
  }

  QOPT_AVX2 void transformInput(const uint8_t *input, Position tile,
                                int16_t *transformed) const {
    int64_t height = conv.inputShape[1], width = conv.inputShape[2];
    const uint8_t *pixels[kPoints];
    for (int64_t point = 0; point < kPoints; ++point) {
      int64_t y = tile.y + point / 4 - conv.padsBefore[0];
      int64_t x = tile.x + point % 4 - conv.padsBefore[1];
      bool inside = y >= 0 && y < height && x >= 0 && x < width;
      pixels[point] = inside ? input + ((tile.image * height + y) * width + x) *
                                           inputChannels
                             : padding.data();
    }
    int64_t stride = getInputsPerPoint(), channels = inputChannels;
    auto offset = static_cast<int16_t>(4 * conv.inputZeroPoint);
    for (int64_t channel = 0; channel < channels; channel += kBlock) {
      Shorts rows[4][4];
      for (int64_t y = 0; y < 4; ++y) {
        Shorts d[4];
        for (int64_t x = 0; x < 4; ++x)
          d[x] = Shorts(_mm256_cvtepu8_epi16(_mm_loadu_si128(
              reinterpret_cast<const __m128i *>(pixels[y * 4 + x] + channel))));
        rows[y][0] = d[0] - d[2];
        rows[y][1] = d[1] + d[2];
        rows[y][2] = d[2] - d[1];
        rows[y][3] = d[1] - d[3];
      }
      for (int64_t x = 0; x < 4; ++x) {
        Shorts column[] = {rows[0][x] - rows[2][x], rows[1][x] + rows[2][x],
                           rows[2][x] - rows[1][x], rows[1][x] - rows[3][x]};
        // The zero point cancels everywhere but in the one sum of four pixels.
        if (x == 1)
          column[1] -= offset;
        for (int64_t y = 0; y < 4; ++y)
          std::memcpy(transformed + (y * 4 + x) * stride + channel, &column[y],
                      sizeof(Shorts));
      }
    }
  }

  void multiplyChunk(const int16_t *inputs, int64_t count, int64_t block,
                     Sums *sums) const {
    const Shorts *weights = packed + block * kPoints * inputChannels;
    int64_t rows = divideUp(count, divideUp(count, kMaxRows));
    for (int64_t point = 0; point < kPoints; ++point)
      for (int64_t row = 0; row < count; row += rows)
        kMultiply[std::min(rows, count - row) - 1](
            inputs + point * getInputsPerPoint() + row * inputChannels,
            weights + point * inputChannels, inputChannels,
            sums + point * kSumsPerPoint + 2 * row);
  }

  QOPT_AVX2 void transformOutput(const Sums *sums, Position tile,
                                 Results &results) const {
    Sums quadrupled[2][2][2];
    for (int64_t half = 0; half < 2; ++half) {
      Sums rows[4][2];
      for (int64_t y = 0; y < 4; ++y) {
        const Sums *m = sums + y * 4 * kSumsPerPoint + half;
        rows[y][0] = m[0] + m[kSumsPerPoint] + m[2 * kSumsPerPoint];
        rows[y][1] =
            m[kSumsPerPoint] - m[2 * kSumsPerPoint] - m[3 * kSumsPerPoint];
      }
      for (int64_t x = 0; x < 2; ++x) {
        quadrupled[0][x][half] = rows[0][x] + rows[1][x] + rows[2][x];
        quadrupled[1][x][half] = rows[1][x] - rows[2][x] - rows[3][x];
      }
    }
    int64_t height = conv.outputShape[1], width = conv.outputShape[2];
    int64_t count = results.count;
    for (int64_t y = 0; y < 2; ++y)
      for (int64_t x = 0; x < 2; ++x) {
        for (int64_t half = 0; half < 2; ++half)
          results.sums[count][half] =
              Sums(_mm256_srai_epi32(__m256i(quadrupled[y][x][half]), 2));
        results.offsets[count] =
            ((tile.image * height + tile.y + y) * width + tile.x + x) *
            outputChannels;
        // A pixel outside the image is overwritten by the next.
        count += tile.y + y < height && tile.x + x < width ? 1 : 0;
      }
    results.count = count;
  }

  QOPT_AVX2 void applyPostOps(const Results &results, int64_t channel,
                              uint8_t *output) const {
    for (int64_t i = 0; i < results.count; ++i)
      applyPostOps(results.sums[i], channel,
                   output + results.offsets[i] + channel);
  }

  QOPT_AVX2 void applyPostOps(const Sums (&sums)[2], int64_t channel,
                              uint8_t *pixel) const {
    bool isUnsigned = conv.outputType == DataType::U8;
    __m256i rounded[2];
    for (int64_t half = 0; half < 2; ++half) {
      __m256 y = _mm256_cvtepi32_ps(__m256i(sums[half]));
      y = y * _mm256_loadu_ps(&scales[channel + 8 * half]) +
          _mm256_loadu_ps(&bias[channel + 8 * half]);
      if (conv.hasSum) {
        __m128i bytes = _mm_loadu_si64(pixel + 8 * half);
        __m256i stored = conv.sumType == DataType::U8
                             ? _mm256_cvtepu8_epi32(bytes)
                             : _mm256_cvtepi8_epi32(bytes);
        y += (_mm256_cvtepi32_ps(stored) -
              static_cast<float>(conv.sumZeroPoint)) *
             conv.sumScale;
      }
      // Packing saturates, but only what the conversion could represent.
      y = _mm256_min_ps(_mm256_max_ps(y, _mm256_set1_ps(conv.min)),
                        _mm256_set1_ps(std::min(conv.max, 0x1p30F)));
      rounded[half] =
          _mm256_cvtps_epi32(y + static_cast<float>(conv.outputZeroPoint));
    }
    __m256i shorts = _mm256_permute4x64_epi64(
        _mm256_packs_epi32(rounded[0], rounded[1]), 0b11'01'10'00);
    __m128i low = _mm256_castsi256_si128(shorts),
            high = _mm256_extracti128_si256(shorts, 1);
    _mm_storeu_si128(reinterpret_cast<__m128i *>(pixel),
                     isUnsigned ? _mm_packus_epi16(low, high)
                                : _mm_packs_epi16(low, high));
  }

  ConvDescriptor conv;
  int64_t inputChannels, outputChannels, numTiles = 0,
                                         numThreads = getNumThreads();
  /// The threads share out the tiles and, if those run out, the channels.
  int64_t tileParts = 0, channelParts = 0;
  const float *scales, *bias;
  /// The compiled epilogue, or null.
  Task finishTask;
  int64_t numFinishBuffers;
  /// A pixel outside the image.
  std::vector<uint8_t> padding;
  const Shorts *packed = nullptr;
};

} // namespace

std::unique_ptr<Kernel> createWinogradConv(const ConvDescriptor &conv,
                                           const ConvConstants &constants) {
  bool hasPostOps =
      constants.extension.activation == Activation::None &&
      (conv.outputType == DataType::U8 || conv.outputType == DataType::S8);
  if (!suitsKernel(conv) || !(constants.finish || hasPostOps))
    return nullptr;
  return std::make_unique<WinogradConv>(conv, constants);
}

} // namespace qopt::runtime
