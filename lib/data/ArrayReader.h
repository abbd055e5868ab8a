// Reads one array, a piece at a time.

#ifndef QOPT_LIB_DATA_ARRAYREADER_H
#define QOPT_LIB_DATA_ARRAYREADER_H

#include "lib/data/NpyHeader.h"

#include "llvm/ADT/FunctionExtras.h"

namespace qopt {

class ArrayReader {
public:
  /// Reads some of the next bytes and returns how many, or 0 at the end.
  using ByteSource = llvm::unique_function<llvm::Expected<size_t>(
      llvm::MutableArrayRef<char>)>;

  /// `source` holds `size` bytes in the .npy format.
  static llvm::Expected<ArrayReader> open(ByteSource source, uint64_t size);
  /// `elements` holds just what `header` describes.
  static ArrayReader wrap(NpyHeader header, std::string elements);

  const NpyHeader &getHeader() const { return header; }

  /// Fills `target` with the next elements in row-major order, as `type`.
  llvm::Error read(ElementType type, llvm::MutableArrayRef<char> target);

private:
  explicit ArrayReader(ByteSource source) : source(std::move(source)) {}

  llvm::Error readBytes(llvm::MutableArrayRef<char> bytes);
  llvm::Error readElements(llvm::MutableArrayRef<char> bytes);
  llvm::Error gatherElements(llvm::MutableArrayRef<char> bytes);

  ByteSource source;
  NpyHeader header;
  uint64_t bytesLeft = 0;
  /// A Fortran-order array scatters each sample, so it is held whole.
  std::vector<char> fortranData;
  int64_t numGathered = 0;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_ARRAYREADER_H
