// A bounded folder of files that only their owner can read or write.

#ifndef QOPT_LIB_EXECUTION_CACHEFOLDER_H
#define QOPT_LIB_EXECUTION_CACHEFOLDER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace qopt {

/// Any number of processes may share one. A failure to read or to write is no
/// error, as the caller can always compute the entry again.
class CacheFolder {
public:
  /// The one that the environment names. Nothing if it is turned off, or if
  /// there is none that is safe to use.
  static llvm::Expected<std::optional<CacheFolder>> open();

  struct Entry {
    /// Each is aligned for vectors.
    std::vector<llvm::StringRef> parts;
    std::shared_ptr<void> memory;
  };
  /// Nothing if it is absent or damaged.
  std::optional<Entry> load(llvm::StringRef key) const;
  /// It may evict the entries that were used longest ago.
  void store(llvm::StringRef key, llvm::ArrayRef<llvm::StringRef> parts) const;

private:
  CacheFolder(llvm::StringRef folder, uint64_t maxBytes)
      : folder(folder), maxBytes(maxBytes) {}

  std::string getPath(llvm::StringRef key) const;

  std::string folder;
  uint64_t maxBytes;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_CACHEFOLDER_H
