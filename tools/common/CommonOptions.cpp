#include "tools/common/CommonOptions.h"

#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Context.h"
#include "passes/lower/Passes.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace qopt::tool {

cl::OptionCategory &getCategory() {
  static cl::OptionCategory category("qopt options");
  return category;
}

namespace {
constexpr unsigned kMaxThreads = 1024;

/// Takes an option's name from the shared libLLVM, which registers its own.
StringRef claim(StringRef name) {
  if (cl::Option *theirs = cl::getRegisteredOptions().lookup(name))
    theirs->removeArgument();
  return name;
}

cl::OptionCategory imageCategory("Options for a folder of images");

// A list, so that an error can name a surplus argument.
cl::list<std::string> positionals(cl::Positional,
                                  cl::desc("<model: .onnx, .mlir or .mlirbc>"),
                                  cl::cat(getCategory()));
cl::list<std::string> shapes("shape", cl::value_desc("name=1x3x224x224"),
                             cl::desc("Fix the open dimensions of an input"),
                             cl::cat(getCategory()));
cl::list<std::string> outputs(
    "outputs", cl::CommaSeparated, cl::value_desc("name,..."),
    cl::desc("Cut the graph at these tensors; +name adds one to the outputs"),
    cl::cat(getCategory()));
cl::opt<unsigned>
    threads(claim("threads"), cl::value_desc("count"),
            cl::desc("Threads to compute on (default: all cores)"),
            cl::cat(getCategory()));
cl::list<float> mean("mean", cl::CommaSeparated, cl::value_desc("r,g,b"),
                     cl::desc("Subtract this from pixel values of 0 to 255"),
                     cl::cat(imageCategory));
cl::list<float> deviation("std", cl::CommaSeparated, cl::value_desc("r,g,b"),
                          cl::desc("Then divide by this"),
                          cl::cat(imageCategory));
cl::opt<ResizeMode> resize(
    "resize", cl::desc("How an image gets the input's size"),
    cl::init(ResizeMode::Fit),
    cl::values(clEnumValN(ResizeMode::Fit, "fit",
                          "Scale, then crop the centre (default)"),
               clEnumValN(ResizeMode::Crop, "crop", "Crop the centre"),
               clEnumValN(ResizeMode::Stretch, "stretch", "Scale each side")),
    cl::cat(imageCategory));
cl::opt<bool> bgr("bgr",
                  cl::desc("Order the channels, --mean and --std as b,g,r"),
                  cl::cat(imageCategory));

LogicalResult applyCommonOptions(MLIRContext *context) {
  if (positionals.empty())
    return fail(context) << "give a model: a .onnx, .mlir or .mlirbc file";
  if (positionals.size() > 1)
    return fail(context) << "expected one model, but found '" << positionals[0]
                         << "' and '" << positionals[1] << "'";
  if (threads.getNumOccurrences() == 0)
    return success();
  if (threads < 1 || threads > kMaxThreads)
    return fail(context) << "--threads must be from 1 to " << kMaxThreads;
  runtime::setNumThreads(static_cast<int>(threads));
  return success();
}
} // namespace

int runTool(int argc, char **argv, StringRef overview,
            function_ref<LogicalResult(MLIRContext *)> body) {
  llvm::InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions({&getCategory(), &imageCategory});
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "qopt " QOPT_VERSION "\n"; });
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &stream)) {
    // The other lines are guesses, which may name LLVM's own hidden options. A
    // bad value has been reported directly.
    if (!complaints.empty())
      llvm::errs() << StringRef(complaints).split('\n').first << '\n';
    return 1;
  }
  return runCommand(llvm::sys::path::filename(argv[0]),
                    [&](MLIRContext *context) {
                      return success(succeeded(applyCommonOptions(context)) &&
                                     succeeded(body(context)));
                    });
}

StringRef getModelPath() { return positionals.front(); }

OwningOpRef<ModuleOp> openModel(MLIRContext *context) {
  ImportOptions options{{}, outputs};
  for (StringRef text : shapes) {
    auto [name, dims] = text.rsplit('=');
    std::optional<SmallVector<int64_t>> shape = parseShape(dims);
    if (!shape) {
      fail(context) << "--shape '" << text << "' is not like name=1x3x224x224";
      return nullptr;
    }
    options.inputShapes[name] = *shape;
  }
  return loadModel(getModelPath(), context, options);
}

std::unique_ptr<SampleStream> openSamples(ModuleOp model, StringRef path,
                                          OpenBatch openBatch) {
  ImageOptions images{mean, deviation, resize, bgr};
  std::unique_ptr<SampleStream> samples;
  (void)check(model.getContext(),
              SampleStream::open(path, getInputSpecs(getEntry(model)), images,
                                 openBatch)
                  .moveInto(samples));
  return samples;
}

} // namespace qopt::tool
