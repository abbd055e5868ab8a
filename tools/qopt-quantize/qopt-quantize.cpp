// Quantizes a float model to int8.

#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/QuantizeModel.h"
#include "tools/common/CommonOptions.h"

#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qopt;
namespace cl = llvm::cl;

namespace {
cl::opt<std::string>
    dataPath("calibration", cl::value_desc("data"),
             cl::desc("Samples: .npz, .npy or a folder of images"),
             cl::cat(tool::getCategory()));
cl::opt<std::string> outputPath("o", cl::value_desc("file"),
                                cl::desc("The int8 model: .mlirbc or .mlir"),
                                cl::cat(tool::getCategory()));
cl::opt<std::string> reportPath("report", cl::value_desc("file.json"),
                                cl::desc("Write the summary as JSON too"),
                                cl::cat(tool::getCategory()));
cl::opt<std::string> tablePath(
    "table", cl::value_desc("file.json"),
    cl::desc("Write the calibration table or, without --calibration, read it"),
    cl::cat(tool::getCategory()));
cl::opt<unsigned> sliceStep(
    "slice-step", cl::value_desc("channels"),
    cl::desc("Give each run of this many input channels its own scale"),
    cl::cat(tool::getCategory()));
cl::opt<bool> fullRangeWeights(
    "full-range-weights",
    cl::desc("Finer weights, at half the speed on x86 processors without VNNI"),
    cl::cat(tool::getCategory()));

LogicalResult checkPaths(MLIRContext *context) {
  if (outputPath.empty())
    return fail(context) << "name the output file with -o";
  if (dataPath.empty() && tablePath.empty())
    return fail(context) << "give samples with --calibration, or a --table";
  if (failed(checkOutputPath(context, outputPath, {".mlirbc", ".mlir"},
                             {tool::getModelPath()})) ||
      failed(checkOutputPath(context, reportPath, {".json"}, {tablePath})))
    return failure();
  return dataPath.empty() ? success()
                          : checkOutputPath(context, tablePath, {".json"}, {});
}

LogicalResult quantize(MLIRContext *context) {
  if (failed(checkPaths(context)))
    return failure();
  OwningOpRef<ModuleOp> model = tool::openModel(context);
  if (!model)
    return failure();
  std::unique_ptr<SampleStream> samples;
  CalibrationTable table;
  if (!dataPath.empty()) {
    samples = tool::openSamples(*model, dataPath, OpenBatch::OneSample);
    if (!samples)
      return failure();
  } else if (failed(check(context,
                          CalibrationTable::read(tablePath).moveInto(table)))) {
    return failure();
  }

  FailureOr<Report> report = quantizeModel(*model, samples.get(), table,
                                           {sliceStep, fullRangeWeights});
  if (failed(report) || failed(saveModel(*model, outputPath)) ||
      failed(check(context, llvm::errorCodeToError(llvm::sys::fs::file_size(
                                outputPath, report->fileBytes)))))
    return failure();
  if (samples && !tablePath.empty() &&
      failed(writeFile(context, tablePath,
                       [&](raw_ostream &os) { table.write(os); })))
    return failure();
  if (!reportPath.empty() &&
      failed(writeFile(context, reportPath,
                       [&](raw_ostream &os) { report->writeJson(os); })))
    return failure();
  report->printSummary(llvm::outs());
  return success();
}
} // namespace

int main(int argc, char **argv) {
  return tool::runTool(argc, argv, "Quantizes a float network to int8.\n",
                       quantize);
}
