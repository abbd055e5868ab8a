// Grey conversion, scaling and cropping.

#include "lib/data/Image.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace qopt {
namespace {

/// Weights are in fixed point, with the precision that Pillow uses.
constexpr int32_t kUnitWeight = 1 << 22;

/// The weights of the source pixels, from `first` on, in one scaled pixel.
struct Filter {
  int64_t first;
  SmallVector<int32_t, 8> weights;
};

/// Filters for the middle `keptSize` pixels of an axis that is scaled from
/// `size` to `scaledSize`.
std::vector<Filter> makeFilters(int64_t size, int64_t scaledSize,
                                int64_t keptSize) {
  double step = double(size) / scaledSize;
  // Widening the triangle when shrinking is what prevents aliasing.
  double radius = std::max(step, 1.0);
  int64_t skipped = (scaledSize - keptSize) / 2;

  std::vector<Filter> filters(keptSize);
  for (auto [index, filter] : enumerate(filters)) {
    double centre = (skipped + index + 0.5) * step;
    filter.first = std::max<int64_t>(std::llround(centre - radius), 0);
    int64_t end = std::min<int64_t>(std::llround(centre + radius), size);
    auto triangle = [&](int64_t i) {
      return radius - std::abs(i + 0.5 - centre);
    };
    double total = 0;
    for (int64_t i = filter.first; i < end; ++i)
      total += triangle(i);
    for (int64_t i = filter.first; i < end; ++i)
      filter.weights.push_back(std::lround(triangle(i) / total * kUnitWeight));
  }
  return filters;
}

/// `first` points at the filter's first value; the rest follow at `stride`.
uint8_t applyFilter(const Filter &filter, const uint8_t *first,
                    int64_t stride) {
  int64_t sum = kUnitWeight / 2;
  for (auto [i, weight] : enumerate(filter.weights))
    sum += weight * first[i * stride];
  return std::min<int64_t>(sum / kUnitWeight, 255);
}

/// Columns first, with a rounding to 8 bits in between, as Pillow does it.
Image resample(const Image &image, ArrayRef<Filter> columns,
               ArrayRef<Filter> rows) {
  int64_t channels = image.channels;
  Image narrow(columns.size(), image.height, channels);
  uint8_t *next = narrow.pixels.data();
  for (int64_t y = 0; y < image.height; ++y)
    for (const Filter &column : columns)
      for (int64_t c = 0; c < channels; ++c)
        *next++ = applyFilter(column, image.at(column.first, y) + c, channels);

  Image result(columns.size(), rows.size(), channels);
  next = result.pixels.data();
  int64_t rowSize = narrow.width * channels;
  for (const Filter &row : rows)
    for (int64_t i = 0; i < rowSize; ++i)
      *next++ = applyFilter(row, narrow.at(0, row.first) + i, rowSize);
  return result;
}

Expected<Image> cropCentre(const Image &image, int64_t width, int64_t height) {
  if (image.width < width || image.height < height)
    return createStringError(
        formatv("an image {0} wide and {1} high is too small to crop to {2} "
                "wide and {3} high",
                image.width, image.height, width, height));
  Image result(width, height, image.channels);
  int64_t left = (image.width - width) / 2, top = (image.height - height) / 2;
  for (int64_t y = 0; y < height; ++y)
    std::copy_n(image.at(left, top + y), width * image.channels,
                result.at(0, y));
  return result;
}

} // namespace

Image convertToGrey(const Image &rgb) {
  Image grey(rgb.width, rgb.height, 1);
  const uint8_t *pixel = rgb.pixels.data();
  for (uint8_t &luma : grey.pixels) {
    // 0.299, 0.587 and 0.114, in units of 2^-16.
    luma =
        (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
    pixel += 3;
  }
  return grey;
}

Expected<Image> resizeImage(const Image &image, int64_t width, int64_t height,
                            ResizeMode mode) {
  if (mode == ResizeMode::Crop)
    return cropCentre(image, width, height);
  int64_t scaledWidth = width, scaledHeight = height;
  if (mode == ResizeMode::Fit) {
    scaledWidth = std::max(width, image.width * height / image.height);
    scaledHeight = std::max(height, image.height * width / image.width);
  }
  return resample(image, makeFilters(image.width, scaledWidth, width),
                  makeFilters(image.height, scaledHeight, height));
}

} // namespace qopt
