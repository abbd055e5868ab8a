// Links object files into a shared library.

#ifndef QOPT_LIB_AOT_LINK_H
#define QOPT_LIB_AOT_LINK_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace qopt {

using ObjectWriter = std::function<llvm::Error(llvm::raw_pwrite_stream &)>;

/// Runs ld.lld on what `objects` give, and copies the library to `os`.
llvm::Error linkLibrary(llvm::ArrayRef<ObjectWriter> objects,
                        llvm::StringRef soName, bool isArm,
                        llvm::raw_ostream &os);

/// Where ld.lld is looked for first. The wheel has a definition of its own.
std::string getLinkerFolder();

} // namespace qopt

#endif // QOPT_LIB_AOT_LINK_H
