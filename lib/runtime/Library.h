// Opens the libraries that qopt-compile writes.

#ifndef QOPT_LIB_RUNTIME_LIBRARY_H
#define QOPT_LIB_RUNTIME_LIBRARY_H

#include "lib/runtime/Model.h"

namespace qopt::runtime {

struct Library {
  const Image *image;
  /// It keeps `image` in memory.
  std::shared_ptr<Model> model;
  /// Null unless the model runs in `stages`.
  const Script *script = nullptr;
  std::vector<Library> stages = {};
};

inline size_t getElementBytes(int64_t type) {
  constexpr size_t kBytes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
  return kBytes[type];
}

/// Called only for a library that has kernels.
using BackendLoader = const Backend *(*)();

/// These check that this runtime and this processor can run the library, and
/// throw a `Failure` if not.
Library loadLibrary(const std::string &path, BackendLoader loadBackend);
Library openLinkedLibrary(const Image &image, BackendLoader loadBackend);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_LIBRARY_H
