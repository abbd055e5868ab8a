// Samples from a folder of images.

#include "lib/data/Image.h"
#include "lib/data/NumberFormat.h"
#include "lib/data/SampleSources.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <cmath>

using namespace llvm;

namespace qopt {
namespace {

/// Where a rank-4 input keeps its axes. The width follows the height.
struct ImageLayout {
  int channelAxis, heightAxis;
};
constexpr ImageLayout kNchw = {1, 2}, kNhwc = {3, 1};

/// `parents` holds the folders that lead here, so that link cycles end.
Error collectImages(StringRef folder, std::vector<std::string> parents,
                    std::vector<std::string> &files) {
  if (any_of(parents, [&](StringRef parent) {
        return sys::fs::equivalent(parent, folder);
      }))
    return Error::success();
  parents.push_back(folder.str());

  std::error_code code;
  for (sys::fs::directory_iterator entry(folder, code), end;
       !code && entry != end; entry.increment(code)) {
    StringRef path = entry->path();
    if (sys::path::filename(path).starts_with("."))
      continue;
    if (sys::fs::is_directory(path)) {
      if (Error error = collectImages(path, parents, files))
        return error;
    } else if (is_contained({".jpg", ".jpeg", ".png"},
                            sys::path::extension(path).lower())) {
      files.push_back(path.str());
    }
  }
  if (code)
    return createStringError("cannot list '" + folder +
                             "': " + StringRef(code.message()).lower());
  return Error::success();
}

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
  ImageStream(BatchPlan plan, std::vector<std::string> files,
              ImageLayout layout, ImageOptions options, Tensor levels)
      : PlannedStream(std::move(plan)), files(std::move(files)), layout(layout),
        options(std::move(options)), levels(std::move(levels)) {}

private:
  Error read(Batch &batch) override {
    Tensor &tensor = batch.inputs[0];
    size_t rowSize = tensor.bytes.size() / tensor.shape[0];
    for (int64_t row = 0; row < tensor.shape[0] - batch.fillerRows; ++row) {
      StringRef file = files[batch.firstSample + row];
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

  std::vector<std::string> files;
  ImageLayout layout;
  ImageOptions options;
  Tensor levels;
};

/// Open sizes become one sample, as large as the image in `firstFile`.
Error settleShape(Shape &shape, ImageLayout layout, StringRef firstFile) {
  if (shape[0] == kAnySize)
    shape[0] = 1;
  if (!is_contained(shape, kAnySize))
    return Error::success();
  Expected<Image> image = readImage(firstFile);
  if (!image)
    return createFileError(firstFile, image.takeError());
  for (auto [axis, size] : {std::pair(layout.heightAxis, image->height),
                            std::pair(layout.heightAxis + 1, image->width)})
    if (shape[axis] == kAnySize)
      shape[axis] = size;
  return Error::success();
}

} // namespace

Expected<std::unique_ptr<SampleStream>>
openImageSamples(StringRef path, ArrayRef<TensorSpec> inputs,
                 const ImageOptions &options) {
  std::vector<std::string> files;
  if (Error error = collectImages(path, {}, files))
    return error;
  if (files.empty())
    return createStringError("no .jpg, .jpeg or .png images in the folder");
  llvm::sort(files);

  Expected<ImageLayout> layout = findLayout(inputs);
  if (!layout)
    return layout.takeError();
  TensorSpec spec = inputs[0];
  int64_t channels = spec.shape[layout->channelAxis];
  if (Error error = checkOptions(options, spec, channels))
    return error;
  if (Error error = settleShape(spec.shape, *layout, files[0]))
    return error;
  Expected<Tensor> levels = tabulateLevels(options, spec.type, channels);
  if (!levels)
    return levels.takeError();

  BatchPlan plan{{spec}, int64_t(files.size()), spec.shape[0]};
  return std::make_unique<ImageStream>(std::move(plan), std::move(files),
                                       *layout, options, std::move(*levels));
}

} // namespace qopt
