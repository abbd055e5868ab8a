// JPEG and PNG files to RGB pixels.

#include "lib/data/Image.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>
#include <png.h>
// Depends on the configuration that jpeglib.h includes.
#include <jerror.h>

using namespace llvm;

namespace qopt {
namespace {

constexpr int64_t kMaxPixels = int64_t(1) << 27;

/// The error handlers of libjpeg and libpng may not return, so they jump back
/// into `run`.
class ErrorTrap {
public:
  /// `calls` must create nothing that has a destructor.
  Error run(function_ref<void()> calls) {
    if (setjmp(landing))
      return createStringError("truncated or corrupt image: " + cause);
    calls();
    return Error::success();
  }

  [[noreturn]] void escape(StringRef message) {
    cause = message.lower();
    std::longjmp(landing, 1);
  }

private:
  std::jmp_buf landing;
  std::string cause;
};

struct JpegErrorTrap : jpeg_error_mgr, ErrorTrap {
  JpegErrorTrap() {
    jpeg_std_error(this);
    error_exit = fail;
    emit_message = failOnDamage;
  }

  [[noreturn]] static void fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    static_cast<JpegErrorTrap *>(jpeg->err)->escape(message);
  }

  /// For damaged pixel data, libjpeg only warns and makes pixels up. Its other
  /// warnings are about odd headers, which cameras often write.
  static void failOnDamage(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool isInPixelData =
        reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > 0;
    if (level < 0 && (code == JWRN_JPEG_EOF ||
                      (isInPixelData && code != JWRN_NOT_SEQUENTIAL)))
      fail(jpeg);
  }
};

/// By Adobe's convention the inks are stored inverted.
Image convertCmykToRgb(const Image &cmyk) {
  Image rgb(cmyk.width, cmyk.height, 3);
  for (auto [index, value] : enumerate(rgb.pixels)) {
    const uint8_t *inks = &cmyk.pixels[index / 3 * 4];
    value = (inks[index % 3] * inks[3] + 127) / 255;
  }
  return rgb;
}

class JpegDecoder {
public:
  JpegDecoder() { jpeg.err = &trap; }
  JpegDecoder(const JpegDecoder &) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg); }

  Expected<ImageSize> readHeader(ArrayRef<uint8_t> bytes) {
    if (Error error = trap.run([&] {
          jpeg_create_decompress(&jpeg);
          jpeg_mem_src(&jpeg, bytes.data(), bytes.size());
          jpeg_read_header(&jpeg, /*require_image=*/TRUE);
        }))
      return error;
    return ImageSize{jpeg.image_width, jpeg.image_height};
  }

  Expected<Image> readPixels(ImageSize size) {
    bool isCmyk = jpeg.num_components == 4;
    jpeg.out_color_space = isCmyk ? JCS_CMYK : JCS_RGB;
    Image image(size.width, size.height, isCmyk ? 4 : 3);
    if (Error error = trap.run([&] {
          jpeg_start_decompress(&jpeg);
          while (jpeg.output_scanline < jpeg.output_height) {
            JSAMPROW row = image.at(0, jpeg.output_scanline);
            jpeg_read_scanlines(&jpeg, &row, 1);
          }
          jpeg_finish_decompress(&jpeg);
        }))
      return error;
    if (isCmyk)
      return convertCmykToRgb(image);
    return image;
  }

private:
  JpegErrorTrap trap;
  jpeg_decompress_struct jpeg = {};
};

void failPng(png_structp png, const char *message) {
  static_cast<ErrorTrap *>(png_get_error_ptr(png))->escape(message);
}

void readPngBytes(png_structp png, uint8_t *target, size_t size) {
  auto &rest = *static_cast<ArrayRef<uint8_t> *>(png_get_io_ptr(png));
  if (size > rest.size())
    png_error(png, "the file ends early");
  std::copy_n(rest.begin(), size, target);
  rest = rest.drop_front(size);
}

/// libpng's simplified API would be shorter, but it garbles interlaced 16-bit
/// files (as of 1.6.59) and applies gamma, which training pipelines ignore.
class PngDecoder {
public:
  PngDecoder() = default;
  PngDecoder(const PngDecoder &) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  Expected<ImageSize> readHeader(ArrayRef<uint8_t> bytes) {
    rest = bytes;
    if (Error error = trap.run([&] {
          auto ignoreWarning = [](png_structp, const char *) {};
          png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap, failPng,
                                       ignoreWarning);
          info = png_create_info_struct(png);
          png_set_read_fn(png, &rest, readPngBytes);
          png_read_info(png, info);
        }))
      return error;
    return ImageSize{png_get_image_width(png, info),
                     png_get_image_height(png, info)};
  }

  Expected<Image> readPixels(ImageSize size) {
    Image image(size.width, size.height, 3);
    if (Error error = trap.run([&] {
          png_set_expand(png);
          png_set_scale_16(png);
          png_set_strip_alpha(png);
          png_set_gray_to_rgb(png);
          for (int passes = png_set_interlace_handling(png); passes > 0;
               --passes)
            for (int64_t y = 0; y < image.height; ++y)
              png_read_row(png, image.at(0, y), nullptr);
          png_read_end(png, nullptr);
        }))
      return error;
    return image;
  }

private:
  ErrorTrap trap;
  ArrayRef<uint8_t> rest;
  png_structp png = nullptr;
  png_infop info = nullptr;
};

/// Reads the header, and hands the decoder and the size to `finish`.
template <typename Result, typename Finish>
Expected<Result> decode(StringRef path, Finish finish) {
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
  if (!file)
    return createStringError(StringRef(file.getError().message()).lower());
  StringRef bytes = (*file)->getBuffer();
  auto run = [&](auto &&decoder) -> Expected<Result> {
    Expected<ImageSize> size = decoder.readHeader(arrayRefFromStringRef(bytes));
    if (!size)
      return size.takeError();
    if (Error error = checkImageSize(*size))
      return error;
    return finish(decoder, *size);
  };
  if (bytes.starts_with("\xFF\xD8"))
    return run(JpegDecoder());
  if (bytes.starts_with("\x89PNG"))
    return run(PngDecoder());
  return createStringError("not a JPEG or PNG image");
}

} // namespace

Error checkImageSize(ImageSize size) {
  if (size.width <= kMaxPixels / size.height)
    return Error::success();
  return createStringError(formatv("the image is too large: {0}x{1} pixels",
                                   size.width, size.height));
}

Expected<ImageSize> readImageSize(StringRef path) {
  return decode<ImageSize>(path, [](auto &, ImageSize size) { return size; });
}

Expected<Image> readImage(StringRef path) {
  return decode<Image>(path, [](auto &decoder, ImageSize size) {
    return decoder.readPixels(size);
  });
}

} // namespace qopt
