// Turns a lowered model into an object file that exports its `runtime::Image`.

#ifndef QOPT_LIB_AOT_OBJECTCODE_H
#define QOPT_LIB_AOT_OBJECTCODE_H

#include "lib/execution/Lowered.h"
#include "lib/execution/Processor.h"

namespace qopt {

/// `accessor` names the exported function that returns the image. The module
/// of `lowered` is changed.
llvm::Error writeObjectCode(Lowered &lowered, const Processor &processor,
                            llvm::StringRef accessor,
                            llvm::raw_pwrite_stream &os);

} // namespace qopt

#endif // QOPT_LIB_AOT_OBJECTCODE_H
