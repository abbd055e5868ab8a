// Links an object file into a shared library.

#ifndef QOPT_LIB_AOT_LINK_H
#define QOPT_LIB_AOT_LINK_H

#include "llvm/Support/Error.h"

namespace qopt {

/// Runs ld.lld on what `writeObject` gives, and copies the library to `os`.
llvm::Error linkLibrary(
    llvm::function_ref<llvm::Error(llvm::raw_pwrite_stream &)> writeObject,
    llvm::StringRef soName, bool isArm, llvm::raw_ostream &os);

} // namespace qopt

#endif // QOPT_LIB_AOT_LINK_H
