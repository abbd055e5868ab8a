// Cuts a stacked file into batches, for a model that treats its rows apart.

#ifndef QOPT_LIB_EXECUTION_ROWS_H
#define QOPT_LIB_EXECUTION_ROWS_H

#include "lib/data/Samples.h"

#include "mlir/IR/BuiltinOps.h"

namespace qopt {

/// The samples of the file `path`, which are one batch for `model`, in batches
/// of bounded size. Null if they are few, or if that might change the results,
/// as when axis 0 is a length. Each output then has its rows in the order of
/// the samples, and equally many for each.
std::unique_ptr<SampleStream> openInPieces(mlir::ModuleOp model,
                                           llvm::StringRef path);

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_ROWS_H
