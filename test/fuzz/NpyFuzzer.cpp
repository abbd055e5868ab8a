// Fuzzes the .npy and .npz readers, which go by a file's content.

#include "lib/data/ArrayFile.h"
#include "test/fuzz/ReadSamples.h"
#include "test/fuzz/ScratchFile.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static qopt::ScratchFile file("samples");
  file.write(data, size);
  qopt::readSamples(file.path, qopt::openArrays);
  return 0;
}
