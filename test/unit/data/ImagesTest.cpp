#include "test/unit/data/DataFixture.h"

#include <cmath>
#include <cstdio>

#include <jpeglib.h>
#include <png.h>

using namespace llvm;

namespace qopt {
namespace {

constexpr ElementType kU8 = ElementType::UInt8;
using Pixels = std::vector<uint8_t>;

std::string makePng(uint32_t width, uint32_t height, uint32_t format,
                    const Pixels &pixels, const Pixels &palette = {}) {
  png_image png = {};
  png.version = PNG_IMAGE_VERSION;
  png.width = width;
  png.height = height;
  png.format = format;
  png.colormap_entries = palette.size() / 3;
  png_alloc_size_t size = 4096;
  std::string bytes(size, 0);
  EXPECT_TRUE(png_image_write_to_memory(&png, bytes.data(), &size, 0,
                                        pixels.data(), 0, palette.data()));
  return bytes.substr(0, size);
}

/// 16x16 pixels of one colour.
std::string makeJpeg(J_COLOR_SPACE space, const Pixels &colour,
                     bool isProgressive = false) {
  jpeg_error_mgr errors;
  jpeg_compress_struct jpeg;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned long size = 4096;
  Pixels bytes(size), row;
  uint8_t *start = bytes.data();
  jpeg_mem_dest(&jpeg, &start, &size);
  jpeg.image_width = jpeg.image_height = 16;
  jpeg.input_components = colour.size();
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (isProgressive)
    jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (int x = 0; x < 16; ++x)
    append_range(row, colour);
  for (JSAMPROW next = row.data(); jpeg.next_scanline < 16;)
    jpeg_write_scanlines(&jpeg, &next, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return {start, start + size};
}

class ImagesTest : public DataFixture {
protected:
  Outcome readImage(const std::string &bytes, ElementType type,
                    const Shape &shape, const ImageOptions &options = {}) {
    // The content decides the format, so one extension serves for both.
    writeFile("image.png", bytes);
    return readAll("", {{"x", type, shape}}, options);
  }

  void expectColour(const std::string &bytes, const Values &rgb) {
    Outcome outcome = readImage(bytes, kU8, {1, 3, 1, 1});
    ASSERT_EQ(outcome.error, "");
    for (auto [found, expected] : zip_equal(outcome.values, rgb))
      EXPECT_NEAR(found, expected, 1);
  }

  Outcome resize(const Pixels &row, ResizeMode mode, int64_t width) {
    return readImage(makePng(row.size(), 1, PNG_FORMAT_GRAY, row), kU8,
                     {1, 1, 1, width}, {{}, {}, mode});
  }

  const std::string twoPixels =
      makePng(2, 1, PNG_FORMAT_RGB, {10, 20, 30, 40, 50, 60});
};

TEST_F(ImagesTest, DecodesJpegVariants) {
  expectColour(makeJpeg(JCS_RGB, {200, 100, 50}), {200, 100, 50});
  expectColour(makeJpeg(JCS_RGB, {200, 100, 50}, true), {200, 100, 50});
  expectColour(makeJpeg(JCS_GRAYSCALE, {77}), {77, 77, 77});
  expectColour(makeJpeg(JCS_CMYK, {255, 100, 0, 102}), {102, 40, 0});
}

TEST_F(ImagesTest, DecodesPngVariants) {
  expectColour(makePng(1, 1, PNG_FORMAT_GRAY, {77}), {77, 77, 77});
  expectColour(makePng(1, 1, PNG_FORMAT_RGBA, {9, 99, 199, 0}), {9, 99, 199});
  expectColour(
      makePng(1, 1, PNG_FORMAT_RGB_COLORMAP, {1}, {0, 0, 0, 9, 99, 199}),
      {9, 99, 199});
  expectColour(makePng(1, 1, PNG_FORMAT_LINEAR_Y, {64, 64}), {64, 64, 64});
}

TEST_F(ImagesTest, FollowsTheModelsLayout) {
  EXPECT_EQ(readImage(twoPixels, kF32, {1, 3, 1, 2}).values,
            Values({10, 40, 20, 50, 30, 60}));
  EXPECT_EQ(readImage(twoPixels, kF32, {1, 1, 1, 2}).values, Values({18, 48}));
  Outcome open = readImage(twoPixels, kU8, {kAnySize, kAnySize, kAnySize, 3});
  EXPECT_EQ(open.order, "image:1x1x2x3");
  EXPECT_EQ(open.values, Values({10, 20, 30, 40, 50, 60}));
}

TEST_F(ImagesTest, NormalizesInTheModelsChannelOrder) {
  ImageOptions options = {{30, 10, 0}, {2}, ResizeMode::Fit, /*bgr=*/true};
  for (ElementType type : {ElementType::Float16, kF32, ElementType::Float64})
    EXPECT_EQ(readImage(twoPixels, type, {1, 3, 1, 2}, options).values,
              Values({0, 15, 5, 20, 5, 20}));
}

TEST_F(ImagesTest, Resizes) {
  Pixels row = {0, 70, 140, 210};
  EXPECT_EQ(resize(row, ResizeMode::Stretch, 2).values, Values({50, 160}));
  EXPECT_EQ(resize({0, 200}, ResizeMode::Stretch, 4).values,
            Values({0, 50, 150, 200}));
  EXPECT_EQ(resize(row, ResizeMode::Fit, 2).values, Values({70, 140}));
  EXPECT_EQ(resize(row, ResizeMode::Crop, 1).values, Values({70}));
  EXPECT_MENTIONS(resize(row, ResizeMode::Crop, 5).error, "too small to crop");
}

TEST_F(ImagesTest, WalksFoldersInOrder) {
  TensorSpec input = {"x", kU8, {2, 1, 1, 1}};
  for (StringRef stray : {"notes.txt", ".hidden.png", ".cache/a.png"})
    writeFile(stray, "not an image");
  EXPECT_MENTIONS(readAll("", input).error, "no .jpg, .jpeg or .png images");

  writeFile("c.png", makePng(1, 1, PNG_FORMAT_GRAY, {3}));
  writeFile("a.PNG", makePng(1, 1, PNG_FORMAT_GRAY, {1}));
  writeFile("b/z.JPEG", makeJpeg(JCS_GRAYSCALE, {2}));
  ASSERT_FALSE(sys::fs::create_link(getPath(""), getPath("b/cycle")));
  Outcome outcome = readAll("", input);
  EXPECT_EQ(outcome.numSamples, 3);
  ASSERT_EQ(outcome.values, Values({1, 2, 3, 3}));
  EXPECT_EQ(outcome.batches[1].fillerRows, 1);
}

TEST_F(ImagesTest, KeepsEachImagesSize) {
  writeFile("1.png", makePng(2, 1, PNG_FORMAT_GRAY, {1, 2}));
  writeFile("2.png", makePng(2, 1, PNG_FORMAT_GRAY, {3, 4}));
  writeFile("3.png", makePng(1, 2, PNG_FORMAT_GRAY, {5, 6}));
  writeFile("10.png", makePng(2, 1, PNG_FORMAT_GRAY, {7, 8}));
  Outcome single = readAll("", {{"x", kU8, {kAnySize, 1, kAnySize, kAnySize}}});
  EXPECT_EQ(single.order, "1:1x1x1x2 2:1x1x1x2 10:1x1x1x2 3:1x1x2x1");
  EXPECT_EQ(single.values, Values({1, 2, 3, 4, 7, 8, 5, 6}));

  Outcome pairs = readAll("", {{"x", kU8, {2, 1, kAnySize, kAnySize}}});
  ASSERT_EQ(pairs.order, "1:2x1x1x2 10:2x1x1x2 3:2x1x2x1");
  EXPECT_EQ(pairs.values, Values({1, 2, 3, 4, 7, 8, 7, 8, 5, 6, 5, 6}));
  EXPECT_EQ(pairs.batches[1].firstSample, 3);
  EXPECT_EQ(pairs.batches[2].fillerRows, 1);
}

TEST_F(ImagesTest, FitsOneOpenSideInProportion) {
  EXPECT_EQ(readImage(twoPixels, kU8, {1, 3, 4, kAnySize}).order,
            "image:1x3x4x8");
  EXPECT_EQ(readImage(twoPixels, kU8, {1, 3, kAnySize, 1}).order,
            "image:1x3x1x1");
  EXPECT_EQ(readImage(twoPixels, kU8, {1, 3, 4, kAnySize},
                      {{}, {}, ResizeMode::Stretch})
                .order,
            "image:1x3x4x2");
  EXPECT_MENTIONS(readImage(twoPixels, kU8, {1, 3, 10000, kAnySize}).error,
                  "too large");
}

TEST_F(ImagesTest, TellsStrayFilesFromOtherSamples) {
  TensorSpec image = {"x", kF32, {1, 3, 1, 2}}, vector = {"x", kF32, {3}};
  const char *mixed = "the folder mixes arrays";
  writeFile("a.png", twoPixels);
  writeNpy("labels.npy", makeRamp({3}));
  EXPECT_EQ(readAll("", vector).order, "labels:3");
  EXPECT_MENTIONS(readAll("", image).error, mixed);
  writeFile("b.png", twoPixels);
  EXPECT_EQ(readAll("", image).numSamples, 2);
  writeNpy("labels.npy", makeRamp({3, 1, 2}));
  EXPECT_MENTIONS(readAll("", image).error, mixed);
  EXPECT_EQ(readAll("", image, {{}, {255}}).numSamples, 2);
}

TEST_F(ImagesTest, NamesDamagedFiles) {
  std::string jpeg = makeJpeg(JCS_RGB, {200, 100, 50}), huge = jpeg;
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  std::pair<std::string, const char *> cases[] = {
      {"", "not a JPEG or PNG"},
      {jpeg.substr(0, 30), "truncated"},
      {jpeg.substr(0, jpeg.size() - 4), "truncated"},
      {twoPixels.substr(0, twoPixels.size() - 20), "truncated"},
      {huge, "the image is too large"}};
  for (auto &[bytes, cause] : cases)
    EXPECT_MENTIONS(readImage(bytes, kF32, {1, 3, 2, 2}).error,
                    std::string("image.png': ") + cause);
}

TEST_F(ImagesTest, RejectsUnsuitableModelsAndOptions) {
  auto getError = [&](ElementType type, const Shape &shape,
                      const ImageOptions &options = {}) {
    return readImage(twoPixels, type, shape, options).error;
  };
  Shape rgb = {1, 3, 2, 2};
  EXPECT_MENTIONS(getError(kF32, {1, 784}), "has shape 1x784");
  EXPECT_MENTIONS(getError(kF32, {1, 4, 8, 8}), "1 or 3 channels");
  EXPECT_MENTIONS(getError(ElementType::Int64, rgb), "is int64");
  EXPECT_MENTIONS(getError(kU8, rgb, {{1}, {}}), "raw uint8 pixels");
  EXPECT_MENTIONS(getError(kF32, rgb, {{1, 2}, {}}), "mean has 2 values");
  EXPECT_MENTIONS(getError(kF32, rgb, {{NAN}, {}}), "mean must be finite");
  EXPECT_MENTIONS(getError(kF32, rgb, {{}, {1, 0, 1}}), "must not be zero");
  EXPECT_MENTIONS(getError(kF32, rgb, {{}, {1e-38F}}), "overflow");
  EXPECT_MENTIONS(readAll("", {{"x", kF32, rgb}, {"y", kF32, rgb}}).error,
                  "one input");
}

} // namespace
} // namespace qopt
