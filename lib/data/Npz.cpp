#include "lib/data/Npz.h"

#include "lib/data/NpyHeader.h"
#include "lib/data/ZipError.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;

namespace qopt {
namespace {

/// 1 January 1980, so that equal tensors give equal files.
constexpr uint16_t kEarliestDosDate = (1 << 5) | 1;

/// `header` and `tensor` are not copied, and are read by `zip_close`.
bool addArray(zip_t *archive, const std::string &name, ArrayRef<char> header,
              const Tensor &tensor) {
  auto borrow = [](ArrayRef<char> bytes) -> zip_buffer_fragment_t {
    return {reinterpret_cast<uint8_t *>(const_cast<char *>(bytes.data())),
            bytes.size()};
  };
  zip_buffer_fragment_t parts[] = {borrow(header), borrow(tensor.bytes)};
  zip_source_t *source = zip_source_buffer_fragment(
      archive, parts, tensor.bytes.empty() ? 1 : 2, /*freep=*/0);
  if (!source)
    return false;
  int64_t index =
      zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kEarliestDosDate, 0) == 0;
}

} // namespace

Error writeNpz(StringRef path, ArrayRef<std::string> names,
               ArrayRef<Tensor> tensors) {
  assert(names.size() == tensors.size() && "expected one name per tensor");
  auto fail = [&](const Twine &cause) {
    return createStringError("cannot write '" + path + "': " + cause);
  };
  // libzip renames a finished temporary file over `path`. That makes the write
  // atomic, and must not happen to a device or a pipe.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path))
    return fail("not a regular file");

  int code = 0;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.str().c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code),
      zip_discard);
  if (!archive)
    return fail(describeZipError(code));
  zip_set_archive_flag(archive.get(),
                       ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);

  std::vector<std::string> headers(tensors.size());
  for (auto [name, header, tensor] : zip_equal(names, headers, tensors)) {
    if (llvm::count(names, name) > 1)
      return fail("two arrays are named '" + name + "'");
    header = formatNpyHeader(tensor);
    if (!addArray(archive.get(), name, {header.data(), header.size()}, tensor))
      return fail(describeZipError(zip_get_error(archive.get())));
  }
  if (zip_close(archive.get()) != 0)
    return fail(describeZipError(zip_get_error(archive.get())));
  std::ignore = archive.release(); // A successful close frees it.
  return Error::success();
}

} // namespace qopt
