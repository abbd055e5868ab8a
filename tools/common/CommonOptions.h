// The command-line options that qopt-quantize and qopt-run share.

#ifndef QOPT_TOOLS_COMMON_COMMONOPTIONS_H
#define QOPT_TOOLS_COMMON_COMMONOPTIONS_H

#include "lib/data/Samples.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CommandLine.h"

namespace qopt::tool {

/// Only options of this category are shown by --help.
llvm::cl::OptionCategory &getCategory();

/// Parses the command line, then runs `body` as `runCommand` does.
int runTool(int argc, char **argv, llvm::StringRef overview,
            llvm::function_ref<mlir::LogicalResult(mlir::MLIRContext *)> body);

llvm::StringRef getModelPath();
/// Loads the model and applies --shape. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> openModel(mlir::MLIRContext *context);
/// Opens data for `model` with the image options. Null after an error.
std::unique_ptr<SampleStream>
openSamples(mlir::ModuleOp model, llvm::StringRef path, OpenBatch openBatch);

} // namespace qopt::tool

#endif // QOPT_TOOLS_COMMON_COMMONOPTIONS_H
