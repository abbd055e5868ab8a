// Writes a file so that a failure leaves the old one, or none.

#ifndef QOPT_LIB_DATA_ATOMICFILE_H
#define QOPT_LIB_DATA_ATOMICFILE_H

#include "llvm/Support/Error.h"

namespace qopt {

/// Replaces `path` once `write` has succeeded. "-" is standard output, and a
/// device or pipe is written directly.
llvm::Error
writeAtomically(llvm::StringRef path,
                llvm::function_ref<llvm::Error(llvm::raw_ostream &)> write,
                bool isExecutable = false);

/// Makes a signal remove the files that are half written. Only for the owner
/// of the process, as LLVM takes over its signal handlers.
void removeTemporariesOnSignal();

} // namespace qopt

#endif // QOPT_LIB_DATA_ATOMICFILE_H
