// Compiles a model into a shared library and a C header.

#include "lib/driver/Command.h"
#include "lib/driver/CompileLibrary.h"
#include "lib/driver/ModelFile.h"
#include "lib/report/Report.h"
#include "tools/common/CommonOptions.h"

using namespace mlir;
using namespace qopt;
namespace cl = llvm::cl;

namespace {
cl::opt<std::string>
    outputPath("o", cl::value_desc("file.so"),
               cl::desc("The library, whose header goes beside it; or a .ptx "
                        "file of GPU kernels"),
               cl::cat(tool::getCategory()));

LogicalResult compile(MLIRContext *context, StringRef modelPath,
                      const Settings &settings) {
  if (outputPath.empty())
    return fail(context) << "name the output file with -o";
  CommandFiles files(context);
  if (failed(files.addInputModel(modelPath)) ||
      failed(files.addInputs(settings.gpuTiles)))
    return failure();
  OwningOpRef<ModuleOp> model = loadModel(modelPath, context, settings.import);
  if (!model)
    return failure();
  if (isPtxPath(outputPath))
    return compilePtx(*model, outputPath, settings, files);
  FailureOr<CompiledLibrary> library =
      compileLibrary(*model, outputPath, settings, files);
  if (failed(library))
    return failure();
  llvm::outs() << "library: " << printable(outputPath) << ", "
               << formatBytes(library->bytes) << ", for " << library->cpu
               << "\nheader:  " << printable(library->headerPath) << '\n';
  if (!library->features.empty())
    llvm::outs() << "needs:   " << library->features << '\n';
  return success();
}
} // namespace

int main(int argc, char **argv) {
  return tool::runTool(
      argc, argv, "Compiles a network into a shared library and a C header.\n",
      Step::Load | Step::Lower | Step::SaveLibrary, compile);
}
