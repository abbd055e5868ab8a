// Samples in a program's own memory, under the same rules as those in files.

#ifndef QOPT_LIB_DATA_MEMORYSAMPLES_H
#define QOPT_LIB_DATA_MEMORYSAMPLES_H

#include "lib/data/NumberFormat.h"
#include "lib/data/Samples.h"

#include <functional>

namespace qopt {

/// A dense row-major array in this machine's byte order.
struct ArrayView {
  NumberFormat format;
  Shape shape;
  const char *data;
};

/// Fills `target` with `array`'s elements from number `first` on, in the type
/// of `input`.
llvm::Error readArray(const TensorSpec &input, const ArrayView &array,
                      size_t first, llvm::MutableArrayRef<char> target);

/// Gives one array per input, which last until the next call, or nothing at the
/// end.
using ItemReader =
    std::function<llvm::Expected<std::optional<std::vector<ArrayView>>>()>;

enum class ItemKind : uint8_t {
  /// One sample or batch, like a file in a folder.
  Separate,
  /// All the samples, like a single .npz file.
  Stacked,
};

std::unique_ptr<BatchSource>
openMemorySamples(ItemReader readItem, ItemKind kind,
                  llvm::ArrayRef<TensorSpec> inputs);

} // namespace qopt

#endif // QOPT_LIB_DATA_MEMORYSAMPLES_H
