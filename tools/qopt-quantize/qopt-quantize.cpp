// Quantizes a float model to int8.

#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/QuantizeModel.h"
#include "lib/execution/Signature.h"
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

LogicalResult quantize(MLIRContext *context, StringRef modelPath,
                       const Settings &settings) {
  if (outputPath.empty())
    return fail(context) << "name the output file with -o";
  if (failed(checkModelPath(context, outputPath, settings.externalData,
                            {modelPath})) ||
      failed(checkOptionalPath(context, reportPath, ".json", {settings.table})))
    return failure();
  OwningOpRef<ModuleOp> model = loadModel(modelPath, context, settings.import);
  if (!model)
    return failure();
  std::unique_ptr<SampleStream> samples;
  if (!dataPath.empty() &&
      failed(check(context,
                   SampleStream::open(dataPath, getInputSpecs(getEntry(*model)),
                                      settings.images, OpenBatch::OneSample)
                       .moveInto(samples))))
    return failure();

  bool forOnnx = isOnnxPath(outputPath);
  FailureOr<Quantization> result =
      quantizeModel(*model, samples.get(), settings, forOnnx);
  if (failed(result))
    return failure();
  Report &report = result->report;
  report.fileBytes = forOnnx
                         ? saveOnnx(*model, outputPath, settings.externalData)
                         : saveMlir(*model, outputPath);
  if (!report.fileBytes || failed(result->saveTable(context, settings)))
    return failure();
  if (!reportPath.empty() &&
      failed(writeFile(context, reportPath,
                       [&](raw_ostream &os) { report.writeJson(os); })))
    return failure();
  report.printSummary(llvm::outs());
  return success();
}
} // namespace

int main(int argc, char **argv) {
  return tool::runTool(argc, argv, "Quantizes a float network to int8.\n",
                       Step::Load | Step::ReadImages | Step::Quantize |
                           Step::SaveOnnx | Step::Compute,
                       quantize);
}
