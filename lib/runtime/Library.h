// Opens the libraries that qopt-compile writes.

#ifndef QOPT_LIB_RUNTIME_LIBRARY_H
#define QOPT_LIB_RUNTIME_LIBRARY_H

#include "lib/runtime/Model.h"

namespace qopt::runtime {

struct Library {
  const Image *image;
  /// It keeps `image` in memory.
  std::shared_ptr<Model> model;
};

/// Called only for a library that has kernels.
using BackendLoader = const Backend *(*)();

/// These check that this runtime and this processor can run the library, and
/// throw a `Failure` if not.
Library loadLibrary(const std::string &path, BackendLoader loadBackend);
Library openLinkedLibrary(const Image &image, BackendLoader loadBackend);

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_LIBRARY_H
