#include "lib/execution/CodeCache.h"

#include "lib/execution/Signature.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"

#include <link.h>

/// The linker defines it for the program or library that holds this code.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

using namespace mlir;

namespace qopt {
namespace {
class DigestStream final : public llvm::raw_ostream {
public:
  std::string finish() {
    flush();
    return llvm::toHex(hasher.final<20>(), /*LowerCase=*/true);
  }

private:
  void write_impl(const char *data, size_t size) override {
    hasher.update(StringRef(data, size));
    written += size;
  }
  uint64_t current_pos() const override { return written; }

  llvm::BLAKE3 hasher;
  uint64_t written = 0;
};
} // namespace

/// The ELF notes include the build ID, which is a hash of the whole file.
static void describeBuild(raw_ostream &os) {
  const auto *start = reinterpret_cast<const char *>(&__ehdr_start);
  ArrayRef segments(
      reinterpret_cast<const Elf64_Phdr *>(start + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  const Elf64_Phdr *first = llvm::find_if(
      segments, [](const Elf64_Phdr &one) { return one.p_type == PT_LOAD; });
  for (const Elf64_Phdr &segment : segments)
    if (segment.p_type == PT_NOTE)
      os.write(start + (segment.p_vaddr - first->p_vaddr), segment.p_memsz);
  os << LLVM_VERSION_STRING;
}

CodeCache::CodeCache(CacheFolder folder, ModuleOp model, Machine machine,
                     const Processor &processor)
    : folder(std::move(folder)), model(model) {
  DigestStream digest;
  describeBuild(digest);
  digest << ' ' << static_cast<int>(machine.target) << ' ' << machine.gpuArch
         << ' ' << processor.name << ' ' << llvm::join(processor.features, ",");
  digest << ' ' << machine.gpuTileRank << ' ' << machine.gpuTiles;
  // A file that cannot be read fails the compilation, so it gets no entry.
  if (auto tiles = llvm::MemoryBuffer::getFile(machine.gpuTiles))
    digest << ' ' << (*tiles)->getBuffer();
  // It fails only when asked for an older version.
  (void)writeBytecodeToFile(model, digest);
  identity = digest.finish();
}

std::string CodeCache::getKey(StringRef variant) const {
  DigestStream digest;
  digest << identity << variant;
  return digest.finish();
}

// The first part has the number of objects, and all dimensions of all ports.
// Then come the objects, and then the name and the bytes of each blob.

std::optional<CompiledCode> CodeCache::load(StringRef variant) const {
  std::optional<CacheFolder::Entry> entry = folder.load(getKey(variant));
  if (!entry)
    return std::nullopt;
  CompiledCode compiled{getInputSpecs(getEntry(model)),
                        getOutputSpecs(getEntry(model)),
                        {},
                        std::move(entry->memory)};
  ArrayRef<StringRef> parts = entry->parts;
  const auto *numbers =
      reinterpret_cast<const int64_t *>(parts.consume_front().data());
  int64_t numObjects = *numbers++;
  for (TensorSpec &port :
       llvm::concat<TensorSpec>(compiled.inputs, compiled.outputs))
    for (int64_t &size : port.shape)
      size = *numbers++;
  for (StringRef object : parts.take_front(numObjects))
    compiled.code.objects.push_back(llvm::MemoryBuffer::getMemBuffer(
        object, "", /*RequiresNullTerminator=*/false));
  for (size_t i = numObjects; i < parts.size(); i += 2)
    compiled.code.blobs[parts[i]] = {parts[i + 1].data(), parts[i + 1].size()};
  return compiled;
}

void CodeCache::store(StringRef variant, const CompiledCode &compiled) const {
  Shape numbers = {static_cast<int64_t>(compiled.code.objects.size())};
  for (const TensorSpec &port :
       llvm::concat<const TensorSpec>(compiled.inputs, compiled.outputs))
    numbers.append(port.shape);
  std::vector<StringRef> parts = {
      {reinterpret_cast<const char *>(numbers.data()),
       numbers.size_in_bytes()}};
  for (const auto &object : compiled.code.objects)
    parts.push_back(object->getBuffer());
  for (auto [name, bytes] : compiled.code.blobs)
    parts.insert(parts.end(), {name, StringRef(bytes.data(), bytes.size())});
  folder.store(getKey(variant), parts);
}

} // namespace qopt
