// The command line of the tools that take one model.

#ifndef QOPT_TOOLS_COMMON_COMMONOPTIONS_H
#define QOPT_TOOLS_COMMON_COMMONOPTIONS_H

#include "lib/driver/Options.h"

#include "llvm/Support/CommandLine.h"

namespace qopt::tool {

/// Only options of this category are shown by --help.
llvm::cl::OptionCategory &getCategory();

using Body = mlir::LogicalResult (*)(mlir::MLIRContext *,
                                     llvm::StringRef modelPath,
                                     const Settings &);

/// Parses the command line, with the options of `steps` beside the tool's own.
/// Then runs `body` as `runCommand` does.
int runTool(int argc, char **argv, llvm::StringRef overview, Step steps,
            Body body);

} // namespace qopt::tool

#endif // QOPT_TOOLS_COMMON_COMMONOPTIONS_H
