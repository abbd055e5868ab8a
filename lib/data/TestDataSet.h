// Finds a model's inputs in one of ONNX's test_data_set folders.

#ifndef QOPT_LIB_DATA_TESTDATASET_H
#define QOPT_LIB_DATA_TESTDATASET_H

#include "lib/data/ArrayReader.h"

namespace qopt {

/// Returns one reader per input. Errors leave naming the folder to the caller.
llvm::Expected<std::vector<ArrayReader>>
openTestDataSet(llvm::StringRef folder, llvm::ArrayRef<TensorSpec> inputs);

} // namespace qopt

#endif // QOPT_LIB_DATA_TESTDATASET_H
