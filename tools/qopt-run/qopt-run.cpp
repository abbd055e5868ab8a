// Runs a model, which it compiles for this machine, or a compiled library.

#include "lib/data/Npz.h"
#include "lib/data/SampleFiles.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Replay.h"
#include "lib/execution/Rows.h"
#include "lib/execution/RunModel.h"
#include "lib/execution/VerifyGpu.h"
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
cl::opt<bool> wantsCheck(
    "verify",
    cl::desc(
        "Compare each GPU kernel's results on the first batch with the CPU's"),
    cl::cat(tool::getCategory()));
cl::opt<std::string>
    tilesPath("tune", cl::value_desc("file.txt"),
              cl::desc("Time several tiles for each layer on the GPU, and save "
                       "the best for --gpu-tiles"),
              cl::cat(tool::getCategory()));
cl::opt<std::string>
    jsonPath("json", cl::value_desc("file.json"),
             cl::desc("Save the times of --benchmark and --profile"),
             cl::cat(tool::getCategory()));

constexpr unsigned kProfiledRuns = 30;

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

LogicalResult examineKernels(ModuleOp model, Machine machine,
                             ArrayRef<Tensor> inputs, CommandFiles &files) {
  if (wantsCheck) {
    FailureOr<size_t> count = verifyOnGpu(model, machine, inputs);
    if (failed(count))
      return failure();
    llvm::outs() << "the GPU and the CPU agree on all " << *count
                 << " tensors\n";
  }
  if (tilesPath.empty())
    return success();
  FailureOr<std::string> tiles =
      tuneTiles(model, machine, inputs, runs > 0 ? runs : kProfiledRuns);
  return failed(tiles) ? failure()
                       : files.writeText(
                             tilesPath, [&](raw_ostream &os) { os << *tiles; });
}

FailureOr<Profile> measureProfile(Runner &runner, ModuleOp model,
                                  Machine machine, ArrayRef<Tensor> inputs) {
  if (model && runner.getExecutable().hasStages()) {
    OwningOpRef<ModuleOp> path = specializeFor(model, inputs);
    if (!path)
      return failure();
    Runner onPath(*path, machine);
    if (failed(onPath.run(inputs)))
      return failure();
    return measureProfile(onPath, *path, machine, inputs);
  }
  if (!runner.getExecutable().getDevice()) {
    if (!model)
      return fail(runner.getContext())
             << "--profile needs a model, not a library for the CPU";
    return Profile::measure(model, machine, inputs, runs);
  }
  // Code for open shapes does not know its work.
  Runner fixed = model && runner.getNumShapes() > 1 ? Runner(model, machine)
                                                    : std::move(runner);
  return Profile::measureOnGpu(fixed, inputs, runs);
}

/// `model` is null for a library.
LogicalResult runAndReport(Runner &runner, ModuleOp model,
                           const Settings &settings, CommandFiles &files) {
  MLIRContext *context = runner.getContext();
  std::unique_ptr<SampleStream> samples;
  bool isCut = false, examines = wantsCheck || !tilesPath.empty();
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
    if (model && runs == 0 && !examines && samples->getNumBatches() == 1)
      if (auto pieces = openInPieces(model, inputPath)) {
        samples = std::move(pieces);
        isCut = true;
      }
  }

  FailureOr<RunResult> result =
      runSamples(runner, samples.get(), runs, isCut, examines);
  if (failed(result) ||
      (examines && failed(examineKernels(model, settings.getMachine(),
                                         result->firstInputs, files))))
    return failure();
  std::optional<Profile> profile;
  if (wantsProfile) {
    profile = measureProfile(runner, model, settings.getMachine(),
                             result->firstInputs);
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
  if (outputPath.empty() && runs == 0 && !examines)
    for (auto [name, output] : llvm::zip(result->names, result->tensors))
      printTensor(llvm::outs(), name, output);
  return files.commit();
}

LogicalResult runLibrary(MLIRContext *context, StringRef path,
                         const Settings &settings, CommandFiles &files) {
  if (settings.target || !settings.gpuArch.empty() ||
      !settings.gpuTiles.empty() || settings.gpuTileRank > 0 ||
      !settings.import.inputShapes.empty() ||
      !settings.import.shapeRanges.empty() ||
      !settings.import.dimRanges.empty() || !settings.import.outputs.empty() ||
      !settings.import.inputs.empty())
    return fail(context)
           << "a library's --target, --gpu-arch, tiles, --shape, --inputs and "
              "--outputs are fixed; give them to qopt-compile";
  std::unique_ptr<Executable> executable =
      Executable::load(context, path, /*threads=*/0, settings.device);
  if (!executable)
    return failure();
  Runner runner(context, std::move(executable));
  return runAndReport(runner, nullptr, settings, files);
}

LogicalResult run(MLIRContext *context, StringRef path,
                  const Settings &settings) {
  if (wantsProfile && runs.getNumOccurrences() == 0)
    runs = kProfiledRuns;
  if ((wantsCheck || !tilesPath.empty()) &&
      (isLibraryPath(path) || settings.target != Target::Cuda))
    return fail(context) << "--verify and --tune need a model, not a library, "
                            "and --target cuda";
  if (!tilesPath.empty() && !settings.gpuTiles.empty())
    return fail(context)
           << "--tune chooses the tiles itself; leave out --gpu-tiles";
  if (runs == 0 && (runs.getNumOccurrences() > 0 || !jsonPath.empty()))
    return fail(context) << "timing needs --benchmark with at least one run";
  CommandFiles files(context);
  if (failed(files.addInputModel(path)) ||
      failed(files.addInputs(inputPath.getValue())) ||
      failed(files.addInputs(settings.gpuTiles)) ||
      failed(files.addOptionalOutput(tilesPath, {".txt"})) ||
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
      Step::Load | Step::ReadImages | Step::Lower | Step::Compute | Step::Run,
      run);
}
