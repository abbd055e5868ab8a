// Gives a fuzzer's bytes a path, since the readers open files themselves.

#ifndef QOPT_TEST_FUZZ_SCRATCHFILE_H
#define QOPT_TEST_FUZZ_SCRATCHFILE_H

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>

namespace qopt {

/// The only file in a temporary folder.
struct ScratchFile {
  explicit ScratchFile(llvm::StringRef name) {
    llvm::cantFail(llvm::errorCodeToError(
        llvm::sys::fs::createUniqueDirectory("qopt-fuzz", folder)));
    path = (folder + "/" + name).str();
  }
  ScratchFile(const ScratchFile &) = delete;
  ~ScratchFile() { std::ignore = llvm::sys::fs::remove_directories(folder); }

  void write(const char *data, size_t size) const {
    // Truncating the old file would make some file systems flush it to disk.
    std::ignore = llvm::sys::fs::remove(path);
    std::ofstream(path, std::ios::binary).write(data, size);
  }

  llvm::SmallString<64> folder;
  std::string path;
};

} // namespace qopt

#endif // QOPT_TEST_FUZZ_SCRATCHFILE_H
