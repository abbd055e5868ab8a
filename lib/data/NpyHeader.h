// The header of NumPy's .npy format, versions 1 to 3.

#ifndef QOPT_LIB_DATA_NPYHEADER_H
#define QOPT_LIB_DATA_NPYHEADER_H

#include "lib/data/NumberFormat.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace qopt {

constexpr llvm::StringLiteral kNpyMagic = "\x93NUMPY";

/// Also describes arrays that come from other formats.
struct NpyHeader {
  NumberFormat format = {};
  /// Whether the byte order differs from this machine's.
  bool isByteSwapped = false;
  bool isFortranOrder = false;
  Shape shape;
};

/// Checks that the array is within the limits and takes `actualSize` bytes.
llvm::Error checkDataSize(const NpyHeader &header, uint64_t actualSize);

/// Consumes the header through `read`, and checks that the array that it
/// describes fills the rest of the file's `fileSize` bytes.
llvm::Expected<NpyHeader>
readNpyHeader(llvm::function_ref<llvm::Error(llvm::MutableArrayRef<char>)> read,
              uint64_t fileSize);

/// What precedes `tensor.bytes` in a .npy file.
std::string formatNpyHeader(const Tensor &tensor);

} // namespace qopt

#endif // QOPT_LIB_DATA_NPYHEADER_H
