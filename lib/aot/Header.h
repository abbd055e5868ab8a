// The C header of a compiled library.

#ifndef QOPT_LIB_AOT_HEADER_H
#define QOPT_LIB_AOT_HEADER_H

#include "lib/aot/LoweredLibrary.h"

namespace qopt {

/// How every header starts.
constexpr llvm::StringLiteral kHeaderMark = "// Written by qopt-compile.";

/// The C identifier that starts the names of the library at `path`.
std::string getNamePrefix(llvm::StringRef path);
/// The name of the function that gives the library to `qopt_model_open`.
std::string getAccessorName(llvm::StringRef prefix);

/// Lists the instruction sets that the library needs beyond x86-64 or Arm64.
std::string describeFeatures(const Processor &processor);

void writeHeader(llvm::StringRef prefix, const LoweredLibrary &library,
                 const Processor &processor, llvm::raw_ostream &os);

} // namespace qopt

#endif // QOPT_LIB_AOT_HEADER_H
