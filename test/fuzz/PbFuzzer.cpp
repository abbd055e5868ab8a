// Fuzzes the reader of ONNX test data sets.

#include "lib/data/TestDataSet.h"
#include "test/fuzz/ReadSamples.h"
#include "test/fuzz/ScratchFile.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static qopt::ScratchFile file("input_0.pb");
  file.write(data, size);
  qopt::readSamples(file.folder, qopt::openTestDataSet);
  return 0;
}
