// Samples from a folder of images.

#include "lib/data/Image.h"
#include "lib/data/NumberFormat.h"
#include "lib/data/PlannedStream.h"
#include "lib/data/SampleSources.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace qopt {
namespace {

/// Where a rank-4 input keeps its axes. The width follows the height.
struct ImageLayout {
  int channelAxis, heightAxis;
};
constexpr ImageLayout kNchw = {1, 2}, kNhwc = {3, 1};

Expected<ImageLayout> findLayout(ArrayRef<TensorSpec> inputs) {
  if (inputs.size() != 1)
    return createStringError(formatv(
        "images need a model with one input, found {0}", inputs.size()));
  const TensorSpec &input = inputs[0];
  if (!isFloat(input.type) && input.type != ElementType::UInt8)
    return createStringError(
        formatv("images need a float or uint8 input, but '{0}' is {1}",
                input.name, getName(input.type)));
  if (input.shape.size() == 4 && !is_contained(input.shape, 0))
    for (ImageLayout layout : {kNchw, kNhwc})
      if (is_contained({1, 3}, input.shape[layout.channelAxis]))
        return layout;
  return createStringError(
      formatv("images need an NCHW or NHWC input with 1 or 3 channels, but "
              "'{0}' has shape {1}",
              input.name, formatShape(input.shape)));
}

Error checkOptions(const ImageOptions &options, const TensorSpec &input,
                   size_t channels) {
  for (auto [name, values] : {std::pair("mean", ArrayRef(options.mean)),
                              std::pair("std", ArrayRef(options.std))}) {
    if (!values.empty() && !isFloat(input.type))
      return createStringError(
          formatv("{0} does not apply: input '{1}' takes raw uint8 pixels",
                  name, input.name));
    if (values.size() > 1 && values.size() != channels)
      return createStringError(
          formatv("{0} has {1} values, expected one, or one per channel ({2})",
                  name, values.size(), channels));
    if (!all_of(values, [](float value) { return std::isfinite(value); }))
      return createStringError(formatv("{0} must be finite", name));
  }
  if (is_contained(options.std, 0.0F))
    return createStringError("std must not be zero");
  return Error::success();
}

/// What each of the 256 pixel values becomes, as a channels x 256 tensor.
Expected<Tensor> tabulateLevels(const ImageOptions &options, ElementType type,
                                int64_t channels) {
  Tensor table(type, {channels, 256});
  if (type == ElementType::UInt8) {
    for (auto [index, level] : enumerate(table.bytes))
      level = char(index % 256);
    return table;
  }
  std::vector<double> levels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    auto select = [&](ArrayRef<float> values, double fallback) {
      return values.empty() ? fallback : values[channel % values.size()];
    };
    for (int pixel = 0; pixel < 256; ++pixel)
      levels.push_back((pixel - select(options.mean, 0)) /
                       select(options.std, 1));
  }
  ArrayRef bytes(reinterpret_cast<const char *>(levels.data()),
                 levels.size() * sizeof(double));
  if (Error error =
          convertNumbers(NumberFormat::get(ElementType::Float64), bytes,
                         NumberFormat::get(type), table.bytes.data()))
    return createStringError("mean and std make pixels overflow: " +
                             toString(std::move(error)));
  return table;
}

class ImageStream final : public PlannedStream {
public:
  ImageStream(std::vector<Part> parts, std::vector<FolderEntry> files,
              ImageLayout layout, ImageOptions options, Tensor levels)
      : PlannedStream(std::move(parts)), files(std::move(files)),
        layout(layout), options(std::move(options)), levels(std::move(levels)) {
  }

private:
  Error read(size_t, Batch &batch) override {
    Tensor &tensor = batch.inputs[0];
    size_t rowSize = tensor.bytes.size() / tensor.shape[0];
    for (int64_t row = 0; row < tensor.shape[0] - batch.fillerRows; ++row) {
      StringRef file = files[batch.firstSample + row].path;
      Expected<Image> image = load(file, tensor.shape);
      if (!image)
        return createFileError(file, image.takeError());
      store(*image, &tensor.bytes[row * rowSize]);
    }
    return Error::success();
  }

  Expected<Image> load(StringRef file, ArrayRef<int64_t> shape) const {
    Expected<Image> image = readImage(file);
    if (!image)
      return image;
    if (shape[layout.channelAxis] == 1)
      *image = convertToGrey(*image);
    return resizeImage(*image, shape[layout.heightAxis + 1],
                       shape[layout.heightAxis], options.resize);
  }

  void store(const Image &image, char *sample) const {
    size_t width = getByteWidth(levels.type);
    int64_t area = image.width * image.height, channels = image.channels;
    bool isPlanar = layout.channelAxis == kNchw.channelAxis;
    for (int64_t c = 0; c < channels; ++c) {
      const uint8_t *pixels = &image.pixels[options.bgr ? channels - 1 - c : c];
      const char *table = &levels.bytes[c * 256 * width];
      for (int64_t i = 0; i < area; ++i)
        std::copy_n(table + pixels[i * channels] * width, width,
                    sample +
                        (isPlanar ? c * area + i : i * channels + c) * width);
    }
  }

  std::vector<FolderEntry> files;
  ImageLayout layout;
  ImageOptions options;
  Tensor levels;
};

/// An open batch holds one image, and an open side is as long as the image's.
Error settleShape(Shape &shape, ImageLayout layout, ResizeMode mode,
                  StringRef file) {
  if (shape[0] == kAnySize)
    shape[0] = 1;
  int64_t &height = shape[layout.heightAxis];
  int64_t &width = shape[layout.heightAxis + 1];
  if (height != kAnySize && width != kAnySize)
    return checkLimits(shape);

  Expected<ImageSize> size = readImageSize(file);
  if (!size)
    return size.takeError();
  // To fit one fixed side, the open one is scaled along with it.
  auto settle = [&](int64_t side, int64_t other, int64_t fixed) {
    if (fixed == kAnySize || mode != ResizeMode::Fit)
      return side;
    return std::max<int64_t>(side * fixed / other, 1);
  };
  ImageSize settled = {
      width == kAnySize ? settle(size->width, size->height, height) : width,
      height == kAnySize ? settle(size->height, size->width, width) : height};
  width = settled.width;
  height = settled.height;
  if (Error error = checkImageSize(settled))
    return error;
  return checkLimits(shape);
}

/// One part per batch. Only neighbours share a batch, so that its rows are
/// consecutive samples.
Expected<std::vector<Part>> planImages(ArrayRef<FolderEntry> files,
                                       const TensorSpec &input,
                                       ImageLayout layout, ResizeMode mode) {
  std::vector<Part> parts;
  for (const FolderEntry &file : files) {
    TensorSpec spec = input;
    if (Error error = settleShape(spec.shape, layout, mode, file.path))
      return createFileError(file.path, std::move(error));
    BatchPlan *last = parts.empty() ? nullptr : &parts.back().plan;
    if (last && last->numSamples < last->samplesPerBatch &&
        last->specs[0].shape == spec.shape)
      ++last->numSamples;
    else
      parts.push_back({file.name, {{spec}, 1, spec.shape[0]}});
  }
  return parts;
}

} // namespace

bool takesImages(ArrayRef<TensorSpec> inputs) {
  return !errorToBool(findLayout(inputs).takeError());
}

Expected<std::unique_ptr<SampleStream>>
openImageSamples(std::vector<FolderEntry> files, ArrayRef<TensorSpec> inputs,
                 const ImageOptions &options) {
  Expected<ImageLayout> layout = findLayout(inputs);
  if (!layout)
    return layout.takeError();
  const TensorSpec &input = inputs[0];
  int64_t channels = input.shape[layout->channelAxis];
  if (Error error = checkOptions(options, input, channels))
    return error;
  Expected<Tensor> levels = tabulateLevels(options, input.type, channels);
  if (!levels)
    return levels.takeError();
  auto parts = planImages(files, input, *layout, options.resize);
  if (!parts)
    return parts.takeError();
  return std::make_unique<ImageStream>(std::move(*parts), std::move(files),
                                       *layout, options, std::move(*levels));
}

} // namespace qopt
