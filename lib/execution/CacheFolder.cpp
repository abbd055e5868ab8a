#include "lib/execution/CacheFolder.h"

#include "lib/runtime/Memory.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

#include <unistd.h>

namespace fs = llvm::sys::fs;
using llvm::StringRef;

namespace qopt {
namespace {
/// A file is a list of parts, each after one of these.
struct alignas(runtime::kAlignment) PartHeader {
  uint64_t bytes, checksum;
};
} // namespace

/// It also covers the part's place, so a file that lacks a part is damaged.
static uint64_t computeChecksum(StringRef key, size_t index, bool isLast,
                                StringRef part) {
  return llvm::xxh3_64bits((key + " " + llvm::Twine(index) +
                            (isLast ? "." : ",") +
                            llvm::Twine(llvm::xxh3_64bits(part)))
                               .str());
}

static size_t getRoom(size_t bytes) {
  return sizeof(PartHeader) + llvm::alignTo(bytes, runtime::kAlignment);
}

/// The entries are code, so nobody else may have written them.
static bool isOnlyOurs(const fs::file_status &status) {
  return status.getUser() == geteuid() &&
         (status.permissions() & (fs::group_write | fs::others_write)) == 0;
}

llvm::Expected<std::optional<CacheFolder>> CacheFolder::open() {
  uint32_t megabytes = 2048;
  if (auto text = llvm::sys::Process::GetEnv("QOPT_CACHE_MB");
      text && !text->empty() && !llvm::to_integer(*text, megabytes, 10))
    return llvm::createStringError(
        "QOPT_CACHE_MB must be a whole number of megabytes, not '" + *text +
        "'");
  llvm::SmallString<128> folder(
      llvm::sys::Process::GetEnv("QOPT_CACHE_DIR").value_or(""));
  if (folder.empty() && llvm::sys::path::cache_directory(folder))
    llvm::sys::path::append(folder, "qopt");
  fs::file_status status;
  if (megabytes == 0 || folder.empty() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      fs::status(folder, status) || !isOnlyOurs(status))
    return std::nullopt;
  return CacheFolder(folder, uint64_t{megabytes} << 20);
}

/// LLVM prunes only files with this prefix.
std::string CacheFolder::getPath(StringRef key) const {
  return folder + "/llvmcache-" + key.str();
}

std::optional<CacheFolder::Entry> CacheFolder::load(StringRef key) const {
  int file = -1;
  if (fs::openFileForRead(getPath(key), file))
    return std::nullopt;
  auto closeFile = llvm::make_scope_exit([&] { (void)fs::closeFile(file); });
  fs::file_status status;
  if (fs::status(file, status) || !isOnlyOurs(status))
    return std::nullopt;
  size_t size = status.getSize();
  Entry entry{{}, runtime::allocateOnHugePages(size)};
  auto *data = static_cast<char *>(entry.memory.get());
  if (!data || size == 0)
    return std::nullopt;
  for (size_t done = 0, count = 0; done < size; done += count)
    if (errorToBool(fs::readNativeFile(file, {data + done, size - done})
                        .moveInto(count)) ||
        count == 0)
      return std::nullopt;

  for (StringRef rest(data, size); !rest.empty();) {
    const auto *header = reinterpret_cast<const PartHeader *>(rest.data());
    if (rest.size() < sizeof(PartHeader) || header->bytes > rest.size() ||
        getRoom(header->bytes) > rest.size())
      return std::nullopt;
    StringRef part = rest.substr(sizeof(PartHeader), header->bytes);
    rest = rest.drop_front(getRoom(part.size()));
    if (header->checksum !=
        computeChecksum(key, entry.parts.size(), rest.empty(), part))
      return std::nullopt;
    entry.parts.push_back(part);
  }
  // Many file systems would not record the use.
  (void)fs::setLastAccessAndModificationTime(file,
                                             std::chrono::system_clock::now());
  return entry;
}

static bool writeParts(int file, StringRef key,
                       llvm::ArrayRef<StringRef> parts) {
  llvm::raw_fd_ostream os(file, /*shouldClose=*/true);
  for (auto [index, part] : llvm::enumerate(parts)) {
    uint64_t words[] = {
        part.size(),
        computeChecksum(key, index, index + 1 == parts.size(), part)};
    os.write(reinterpret_cast<const char *>(words), sizeof(words));
    os.write_zeros(sizeof(PartHeader) - sizeof(words)) << part;
    os.write_zeros(
        llvm::offsetToAlignment(part.size(), llvm::Align(runtime::kAlignment)));
  }
  os.close();
  bool isWritten = !os.has_error();
  os.clear_error();
  return isWritten;
}

void CacheFolder::store(StringRef key, llvm::ArrayRef<StringRef> parts) const {
  uint64_t bytes = 0;
  for (StringRef part : parts)
    bytes += getRoom(part.size());
  // What a killed writer leaves is pruned like any entry.
  int file = -1;
  llvm::SmallString<128> draft;
  if (bytes > maxBytes ||
      fs::createUniqueFile(getPath("draft-%%%%%%%%%%%%"), file, draft,
                           fs::OF_None, fs::owner_read | fs::owner_write))
    return;
  if (!writeParts(file, key, parts) || fs::rename(draft, getPath(key)))
    (void)fs::remove(draft);

  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::seconds(0);
  policy.Expiration = std::chrono::hours(30 * 24);
  policy.MaxSizeBytes = maxBytes;
  llvm::pruneCache(folder, policy);
}

} // namespace qopt
