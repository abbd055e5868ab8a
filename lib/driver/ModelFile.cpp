#include "lib/driver/ModelFile.h"

#include "dialects/qnn/FormatVersion.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/Source.h"
#include "lib/driver/Command.h"
#include "lib/driver/Ports.h"
#include "lib/execution/LinalgModel.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/onnx/Export.h"
#include "passes/prepare/Passes.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

namespace qopt {

static std::string getExtension(StringRef path) {
  return llvm::sys::path::extension(path).lower();
}

bool isOnnxPath(StringRef path) { return getExtension(path) == ".onnx"; }

bool isLibraryPath(StringRef path) { return getExtension(path) == ".so"; }

bool isPtxPath(StringRef path) { return getExtension(path) == ".ptx"; }

/// The function that nothing calls is the model, whichever others are public.
static LogicalResult inlineCalls(ModuleOp module) {
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
  if (called.empty())
    return success();
  auto functions = module.getOps<func::FuncOp>();
  auto isCalled = [&](func::FuncOp function) {
    return called.contains(function.getName());
  };
  // If all are, there is a cycle for the pass to report.
  if (!llvm::all_of(functions, isCalled))
    for (func::FuncOp function : llvm::make_filter_range(functions, isCalled))
      function.setPrivate();
  return transform(
      module, [](OpPassManager &pm) { pm.addPass(createInlineCallsPass()); });
}

OwningOpRef<ModuleOp> parseModel(std::unique_ptr<llvm::MemoryBuffer> file,
                                 MLIRContext *context) {
  if (failed(check(context, qnn::checkNesting(*file))))
    return nullptr;
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(file), SMLoc());
  OwningOpRef<ModuleOp> model = parseSourceFile<ModuleOp>(sources, context);
  if (!model || failed(raiseLinalgModel(*model)) ||
      failed(inlineCalls(*model)) || failed(verifyModel(*model)))
    return nullptr;
  return model;
}

OwningOpRef<ModuleOp> parseOnnx(llvm::MemoryBufferRef file,
                                MLIRContext *context,
                                const ImportOptions &options,
                                function_ref<void()> dropPages) {
  OwningOpRef<ModuleOp> model = importOnnx(file, context, options, dropPages);
  if (!model || failed(verifyModel(*model)) ||
      failed(applyShapes(getEntry(*model), {})) ||
      failed(applyRanges(getEntry(*model), options)))
    return nullptr;
  qnn::sealSources(*model);
  return model;
}

static LogicalResult applyToPorts(func::FuncOp entry,
                                  const ImportOptions &options) {
  return success(succeeded(applyOutputs(entry, options.outputs)) &&
                 succeeded(applyShapes(entry, options.inputShapes)) &&
                 succeeded(applyRanges(entry, options)));
}

LogicalResult applyImportOptions(ModuleOp model, const ImportOptions &options) {
  if (!options.inputs.empty())
    return fail(model.getContext()) << "--inputs needs an ONNX file to cut";
  // To seal a quantized model again takes far longer than to read it.
  OwningOpRef<ModuleOp> trial = model.clone();
  if (failed(applyToPorts(getEntry(*trial), options)))
    return failure();
  if (OperationEquivalence::isEquivalentTo(*trial, model,
                                           OperationEquivalence::None))
    return success();
  qnn::unsealSources(model);
  if (failed(applyToPorts(getEntry(model), options)))
    return failure();
  qnn::sealSources(model);
  return success();
}

OwningOpRef<ModuleOp> loadModel(StringRef path, MLIRContext *context,
                                const ImportOptions &options) {
  auto file = llvm::MemoryBuffer::getFile(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      /*IsVolatile=*/false, kBytecodeAlignment);
  if (!file) {
    fail(context) << "cannot read '" << path
                  << "': " << file.getError().message();
    return nullptr;
  }
  if (isOnnxPath(path))
    return parseOnnx(**file, context, options,
                     [&] { (*file)->dontNeedIfMmap(); });
  if (!llvm::is_contained({".mlir", ".mlirbc"}, getExtension(path))) {
    fail(context) << "'" << path << "' is not a .onnx, .mlir or .mlirbc file";
    return nullptr;
  }
  OwningOpRef<ModuleOp> model = parseModel(std::move(*file), context);
  if (!model || failed(applyImportOptions(*model, options)))
    return nullptr;
  return model;
}

LogicalResult keepCaches(ModuleOp model) {
  if (needsStages(model))
    return fail(model.getContext())
           << "a state needs a model without branches, loops or sizes that "
              "depend on values";
  return transform(
      model, [](OpPassManager &pm) { pm.addPass(createKeepCachesPass()); });
}

void writeBytecode(ModuleOp model, raw_ostream &os) {
  qnn::stampFormatVersion(model);
  // Bytecode of the default version cannot fail to be written.
  (void)writeBytecodeToFile(model, os);
}

static std::string getDataPath(StringRef modelPath) {
  return (modelPath + ".data").str();
}

static LogicalResult checkDataIsOwn(CommandFiles &files, StringRef modelPath) {
  if (modelPath == "-")
    return fail(files.getContext())
           << "a model with external data needs a file name";
  // The link's target would name data that is not beside it.
  if (fs::is_symlink_file(modelPath) &&
      !fs::is_symlink_file(getDataPath(modelPath)))
    return files.refuse(modelPath, "it is a link, so its external data would "
                                   "lie apart from it; name its target");
  // A model that was renamed still refers to its data by the old name.
  if (fs::exists(getDataPath(modelPath)) && !fs::exists(modelPath))
    return files.refuse(getDataPath(modelPath),
                        "it exists, and may belong to another model");
  return success();
}

LogicalResult addOutputModel(CommandFiles &files, StringRef path,
                             bool externalData) {
  if (externalData && !isOnnxPath(path))
    return fail(files.getContext()) << "--external-data needs a .onnx output";
  if (failed(files.addOutput(path, {".onnx", ".mlirbc", ".mlir"})))
    return failure();
  return success(!externalData ||
                 (succeeded(files.addOutput(getDataPath(path), {".data"})) &&
                  succeeded(checkDataIsOwn(files, path))));
}

FailureOr<uint64_t> saveMlir(ModuleOp model, StringRef path,
                             CommandFiles &files) {
  qnn::stampFormatVersion(model);
  uint64_t size = 0;
  if (failed(files.writeText(path, [&](raw_ostream &os) {
        if (getExtension(path) == ".mlirbc")
          writeBytecode(model, os);
        else
          model.print(os);
        size = os.tell();
      })))
    return failure();
  return size;
}

FailureOr<uint64_t> saveOnnx(ModuleOp model, StringRef path, bool externalData,
                             CommandFiles &files) {
  func::FuncOp entry = getEntry(model);
  FailureOr<onnxio::Graph> graph = exportOnnx(
      entry, getNames(getInputSpecs(entry)), getNames(getOutputSpecs(entry)));
  if (failed(graph))
    return failure();
  externalData |= onnxio::needsExternalData(*graph);
  if (externalData && failed(checkDataIsOwn(files, path)))
    return failure();

  uint64_t size = 0;
  auto write = [&](raw_ostream &os, std::optional<onnxio::ExternalData> data) {
    llvm::Error error = onnxio::writeGraph(*graph, os, data);
    size = os.tell() + (data ? data->os.tell() : 0);
    return error;
  };
  std::string dataPath = getDataPath(path);
  auto writeWithData = [&](raw_ostream &os) {
    auto writeData = [&](raw_ostream &data) {
      return write(
          os, onnxio::ExternalData{llvm::sys::path::filename(dataPath), data});
    };
    // Only a command's first error is shown, and `files` has emitted that.
    return succeeded(files.write(dataPath, writeData))
               ? llvm::Error::success()
               : cannotWrite(path, "its data cannot be written");
  };
  if (failed(files.write(path, [&](raw_ostream &os) {
        return externalData ? writeWithData(os) : write(os, std::nullopt);
      })))
    return failure();
  return size;
}

} // namespace qopt
