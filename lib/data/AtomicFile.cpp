// llvm::writeToOutput does most of this, but it aborts on a full disk and
// renames its temporary file over a device.

#include "lib/data/AtomicFile.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace qopt {

static bool handlesSignals = false;

void removeTemporariesOnSignal() { handlesSignals = true; }

Error writeAtomically(StringRef path, function_ref<Error(raw_ostream &)> write,
                      bool isExecutable) {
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

  int file = -1;
  SmallString<128> temporary;
  unsigned mode = sys::fs::all_read | sys::fs::all_write |
                  (isExecutable ? sys::fs::all_exe : sys::fs::no_perms);
  // In a model of a name, any percent sign would become a random digit.
  std::error_code code;
  do {
    sys::fs::createUniquePath(".%%%%%%.tmp", temporary, /*MakeAbsolute=*/false);
    temporary.insert(temporary.begin(), path.begin(), path.end());
    code = sys::fs::openFileForWrite(temporary, file, sys::fs::CD_CreateNew,
                                     sys::fs::OF_None, mode);
  } while (code == std::errc::file_exists);
  if (code)
    return cannotWrite(code.message());
  if (handlesSignals)
    sys::RemoveFileOnSignal(temporary);
  auto discard = make_scope_exit([&] { sys::fs::remove(temporary); });

  raw_fd_ostream os(file, /*shouldClose=*/true);
  if (Error error = writeTo(os))
    return error;
  if ((code = sys::fs::rename(temporary, path)))
    return cannotWrite(code.message());
  discard.release();
  return Error::success();
}

} // namespace qopt
