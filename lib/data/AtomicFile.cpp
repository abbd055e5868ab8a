// llvm::writeToOutput does most of this, but it aborts on a full disk and
// renames its temporary file over a device.

#include "lib/data/AtomicFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace qopt {

Error writeAtomically(StringRef path,
                      function_ref<Error(raw_ostream &)> write) {
  auto cannotWrite = [&](const Twine &cause) {
    return createStringError("cannot write '" + path + "': " + cause);
  };
  auto writeTo = [&](raw_fd_ostream &os) {
    Error error = write(os);
    os.flush();
    std::error_code code = os.error();
    os.clear_error();
    return error || !code ? std::move(error) : cannotWrite(code.message());
  };
  if (path == "-")
    return writeTo(outs());
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path)) {
    std::error_code code;
    raw_fd_ostream os(path, code);
    return code ? cannotWrite(code.message()) : writeTo(os);
  }

  Expected<sys::fs::TempFile> temporary =
      sys::fs::TempFile::create(path + ".%%%%%%.tmp");
  if (!temporary)
    return cannotWrite(toString(temporary.takeError()));
  raw_fd_ostream os(temporary->FD, /*shouldClose=*/false);
  if (Error error = writeTo(os))
    return joinErrors(std::move(error), temporary->discard());
  if (Error error = temporary->keep(path))
    return cannotWrite(toString(std::move(error)));
  return Error::success();
}

} // namespace qopt
