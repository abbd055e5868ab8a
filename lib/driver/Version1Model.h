// Prepares a model for checking a table or a checkpoint of format version 1.

#ifndef QOPT_LIB_DRIVER_VERSION1MODEL_H
#define QOPT_LIB_DRIVER_VERSION1MODEL_H

#include "lib/driver/Settings.h"

namespace qopt {

/// A copy of `model`, after the passes that qopt-prepare had when such files
/// were written. It shares weights with `model`, so it must go before that is
/// transformed. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> prepareAsVersion1(mlir::ModuleOp model,
                                                    const Settings &settings);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_VERSION1MODEL_H
