#include "lib/execution/OwnConstants.h"

#include "lib/runtime/Memory.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace qopt {

using BlobEntry = DialectResourceBlobManager::BlobEntry;

static llvm::SetVector<BlobEntry *> findBlobs(ModuleOp module) {
  llvm::SetVector<BlobEntry *> blobs;
  module->walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](DenseResourceElementsAttr resource) {
      blobs.insert(resource.getRawHandle().getResource());
    });
  });
  return blobs;
}

std::shared_ptr<void> takeNewConstants(ModuleOp lowered, ModuleOp source) {
  llvm::SetVector<BlobEntry *> blobs = findBlobs(lowered);
  blobs.set_subtract(findBlobs(source));
  auto getRoom = [](BlobEntry *entry) {
    return llvm::alignTo(entry->getBlob()->getData().size(),
                         runtime::kAlignment);
  };
  size_t bytes = 0;
  for (BlobEntry *entry : blobs)
    bytes += getRoom(entry);
  runtime::AlignedMemory memory = runtime::allocateOnHugePages(bytes);
  if (!memory)
    llvm::report_bad_alloc_error("packed weights");

  auto *next = static_cast<char *>(memory.get());
  for (BlobEntry *entry : blobs) {
    ArrayRef<char> data = entry->getBlob()->getData();
    llvm::copy(data, next);
    entry->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
        {next, data.size()}, runtime::kAlignment));
    next += getRoom(entry);
  }
  return memory;
}

} // namespace qopt
