// Runs a model, which it compiles for this machine, or a compiled library.

#include "lib/data/Npz.h"
#include "lib/data/SampleFiles.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Rows.h"
#include "lib/execution/RunModel.h"
#include "lib/report/Profile.h"
#include "lib/runtime/Threads.h"
#include "passes/Pipelines.h"
#include "tools/common/CommonOptions.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace qopt;
namespace cl = llvm::cl;

namespace {
cl::opt<std::string> inputPath(
    "input", cl::value_desc("data"),
    cl::desc("Samples: .npz, .npy, or a folder of those or of images"),
    cl::cat(tool::getCategory()));
cl::opt<std::string>
    outputPath("output", cl::value_desc("file.npz"),
               cl::desc("Save the outputs, rather than print them"),
               cl::cat(tool::getCategory()));
cl::opt<unsigned> runs("benchmark", cl::value_desc("runs"),
                       cl::desc("Time this many inferences on the first batch"),
                       cl::cat(tool::getCategory()));
cl::opt<bool> wantsProfile(
    "profile", cl::desc("Also time each kernel, against this machine's peaks"),
    cl::cat(tool::getCategory()));
cl::opt<std::string>
    jsonPath("json", cl::value_desc("file.json"),
             cl::desc("Save the times of --benchmark and --profile"),
             cl::cat(tool::getCategory()));

LogicalResult reportTiming(CommandFiles &files, const Timing &timing,
                           const std::optional<Profile> &profile) {
  if (profile)
    profile->print(llvm::outs());
  llvm::outs() << llvm::formatv(
      "median {0:F3} ms, from {1:F3} to {2:F3} ms (runs: {3}, threads: {4})\n",
      timing.medianMs, timing.minMs, timing.maxMs, runs.getValue(),
      runtime::getNumThreads());
  if (jsonPath.empty())
    return success();
  llvm::json::Value json =
      llvm::json::Object{{"median_ms", timing.medianMs},
                         {"min_ms", timing.minMs},
                         {"max_ms", timing.maxMs},
                         {"runs", runs.getValue()},
                         {"threads", runtime::getNumThreads()}};
  if (profile)
    (*json.getAsObject())["profile"] = profile->toJson();
  return files.writeText(
      jsonPath, [&](raw_ostream &os) { os << llvm::formatv("{0:2}\n", json); });
}

/// `model` is null for a library.
LogicalResult runAndReport(Runner &runner, ModuleOp model,
                           const Settings &settings, CommandFiles &files) {
  MLIRContext *context = runner.getContext();
  std::unique_ptr<SampleStream> samples;
  bool isCut = false;
  if (!runner.getInputSpecs().empty()) {
    if (inputPath.empty())
      return fail(context) << "the model has inputs; give them with --input";
    if (failed(files.addInputs(listSampleFiles(
            inputPath, runner.getInputSpecs(), settings.images))) ||
        failed(check(context,
                     SampleStream::open(inputPath, runner.getInputSpecs(),
                                        settings.images, OpenBatch::AllSamples)
                         .moveInto(samples))))
      return failure();
    // A benchmark times the batch that it was given.
    if (model && runs == 0 && samples->getNumBatches() == 1)
      if (auto pieces = openInPieces(model, inputPath)) {
        samples = std::move(pieces);
        isCut = true;
      }
  }

  FailureOr<RunResult> result = runSamples(runner, samples.get(), runs, isCut);
  if (failed(result))
    return failure();
  std::optional<Profile> profile;
  if (wantsProfile) {
    profile = Profile::measure(model, settings.getMachine(),
                               result->timedInputs, runs);
    if (!profile)
      return failure();
  }
  if (result->timing && failed(reportTiming(files, *result->timing, profile)))
    return failure();
  auto save = [&](llvm::raw_fd_ostream &os) {
    return writeNpz(os, result->names, result->tensors);
  };
  if (!outputPath.empty() && failed(files.write(outputPath, save)))
    return failure();
  if (outputPath.empty() && runs == 0)
    for (auto [name, output] : llvm::zip(result->names, result->tensors))
      printTensor(llvm::outs(), name, output);
  return files.commit();
}

LogicalResult runLibrary(MLIRContext *context, StringRef path,
                         const Settings &settings, CommandFiles &files) {
  if (settings.target || !settings.gpuArch.empty() ||
      !settings.import.inputShapes.empty() ||
      !settings.import.shapeRanges.empty() ||
      !settings.import.dimRanges.empty() || !settings.import.outputs.empty())
    return fail(context) << "a library's --target, --gpu-arch, --shape and "
                            "--outputs are fixed; give them to qopt-compile";
  std::unique_ptr<Executable> executable = Executable::load(context, path);
  if (!executable)
    return failure();
  Runner runner(context, std::move(executable));
  return runAndReport(runner, nullptr, settings, files);
}

LogicalResult run(MLIRContext *context, StringRef path,
                  const Settings &settings) {
  constexpr unsigned kProfiledRuns = 30;
  if (wantsProfile && runs.getNumOccurrences() == 0)
    runs = kProfiledRuns;
  if (wantsProfile && (isLibraryPath(path) || settings.target == Target::Cuda))
    return fail(context)
           << "--profile needs a model, not a library, and a CPU target";
  if (runs == 0 && (runs.getNumOccurrences() > 0 || !jsonPath.empty()))
    return fail(context) << "timing needs --benchmark with at least one run";
  CommandFiles files(context);
  if (failed(files.addInputModel(path)) ||
      failed(files.addInputs(inputPath.getValue())) ||
      failed(files.addOptionalOutput(outputPath, {".npz"})) ||
      failed(files.addOptionalOutput(jsonPath, {".json"})))
    return failure();
  runtime::ThreadScope threads(settings.threads);
  if (isLibraryPath(path))
    return runLibrary(context, path, settings, files);

  OwningOpRef<ModuleOp> model = loadModel(path, context, settings.import);
  // Once, rather than for each shape.
  if (!model || failed(transform(*model, buildLoweringPreparation)))
    return failure();
  Runner runner(*model, settings.getMachine());
  return runAndReport(runner, *model, settings, files);
}
} // namespace

int main(int argc, char **argv) {
  return tool::runTool(
      argc, argv,
      "Runs a float or int8 network, or a .so library of qopt-compile.\n",
      Step::Load | Step::ReadImages | Step::Lower | Step::Compute, run);
}
