// Quantizes a float model to int8.

#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/QuantizeModel.h"
#include "tools/common/CommonOptions.h"

using namespace mlir;
using namespace qopt;
namespace cl = llvm::cl;

namespace {
cl::opt<std::string>
    dataPath("calibration", cl::value_desc("data"),
             cl::desc("Samples: .npz, .npy, or a folder of those or of images"),
             cl::cat(tool::getCategory()));
cl::opt<std::string>
    outputPath("o", cl::value_desc("file"),
               cl::desc("The int8 model: .onnx, .mlirbc or .mlir"),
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

cl::opt<Scheme> scheme("scheme", cl::desc("How ranges become scales"),
                       cl::init(Scheme::Affine), getSchemeValues(),
                       cl::cat(tool::getCategory()));
cl::opt<bool> externalData(
    "external-data",
    cl::desc("Put an ONNX model's weights in a .data file, even below 2 GB"),
    cl::cat(tool::getCategory()));

LogicalResult checkPaths(MLIRContext *context) {
  if (outputPath.empty())
    return fail(context) << "name the output file with -o";
  if (externalData && !isOnnxPath(outputPath))
    return fail(context) << "--external-data needs a .onnx output";
  if (failed(checkOutputPath(context, outputPath, {".onnx", ".mlirbc", ".mlir"},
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
  std::optional<CalibrationTable> table;
  if (!dataPath.empty()) {
    samples = tool::openSamples(*model, dataPath, OpenBatch::OneSample);
    if (!samples)
      return failure();
  } else if (!tablePath.empty() &&
             failed(check(context,
                          CalibrationTable::read(tablePath).moveInto(table)))) {
    return failure();
  }

  bool forOnnx = isOnnxPath(outputPath);
  FailureOr<Report> report =
      quantizeModel(*model, samples.get(), table,
                    {sliceStep, fullRangeWeights, scheme, forOnnx});
  if (failed(report))
    return failure();
  if (!tablePath.empty() && !table)
    return fail(context)
           << "the model is already quantized, so there is no --table to write";
  FailureOr<uint64_t> size = forOnnx
                                 ? saveOnnx(*model, outputPath, externalData)
                                 : saveMlir(*model, outputPath);
  if (failed(size))
    return failure();
  report->fileBytes = *size;
  if (samples && !tablePath.empty() &&
      failed(writeFile(context, tablePath,
                       [&](raw_ostream &os) { table->write(os); })))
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
