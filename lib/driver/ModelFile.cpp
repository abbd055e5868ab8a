#include "lib/driver/ModelFile.h"

#include "dialects/qnn/FormatVersion.h"
#include "dialects/qnn/Limits.h"
#include "lib/data/AtomicFile.h"
#include "lib/driver/Command.h"
#include "lib/driver/LinalgModel.h"
#include "lib/driver/Ports.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Export.h"
#include "passes/prepare/Passes.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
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
                                const ImportOptions &options) {
  OwningOpRef<ModuleOp> model = importOnnx(file, context, options);
  return model && succeeded(verifyModel(*model)) &&
                 succeeded(applyShapes(getEntry(*model), {}))
             ? std::move(model)
             : nullptr;
}

LogicalResult applyImportOptions(ModuleOp model, const ImportOptions &options) {
  if (failed(applyOutputs(getEntry(model), options.outputs)))
    return failure();
  return applyShapes(getEntry(model), options.inputShapes);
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
    return parseOnnx(**file, context, options);
  if (!llvm::is_contained({".mlir", ".mlirbc"}, getExtension(path))) {
    fail(context) << "'" << path << "' is not a .onnx, .mlir or .mlirbc file";
    return nullptr;
  }
  OwningOpRef<ModuleOp> model = parseModel(std::move(*file), context);
  if (!model || failed(applyImportOptions(*model, options)))
    return nullptr;
  return model;
}

LogicalResult writeFile(MLIRContext *context, StringRef path,
                        function_ref<void(raw_ostream &)> write) {
  return check(context, writeAtomically(path, [&](raw_ostream &os) {
                 write(os);
                 return llvm::Error::success();
               }));
}

void writeBytecode(ModuleOp model, raw_ostream &os) {
  qnn::stampFormatVersion(model);
  // Bytecode of the default version cannot fail to be written.
  (void)writeBytecodeToFile(model, os);
}

FailureOr<uint64_t> saveMlir(ModuleOp model, StringRef path) {
  qnn::stampFormatVersion(model);
  uint64_t size = 0;
  if (failed(writeFile(model.getContext(), path, [&](raw_ostream &os) {
        if (getExtension(path) == ".mlirbc")
          writeBytecode(model, os);
        else
          model.print(os);
        size = os.tell();
      })))
    return failure();
  return size;
}

FailureOr<uint64_t> saveOnnx(ModuleOp model, StringRef path,
                             bool externalData) {
  MLIRContext *context = model.getContext();
  func::FuncOp entry = getEntry(model);
  FailureOr<onnxio::Graph> graph = exportOnnx(
      entry, getNames(getInputSpecs(entry)), getNames(getOutputSpecs(entry)));
  if (failed(graph))
    return failure();
  externalData |= onnxio::needsExternalData(*graph);
  std::string dataPath = (path + ".data").str();
  if (externalData && path == "-")
    return fail(context) << "a model with external data needs a file name";
  // A model that was renamed still refers to its data by the old name.
  if (externalData && fs::exists(dataPath) && !fs::exists(path))
    return fail(context) << "cannot write '" << dataPath
                         << "': it exists, and may belong to another model";

  uint64_t size = 0;
  auto write = [&](raw_ostream &os, std::optional<onnxio::ExternalData> data) {
    llvm::Error error = onnxio::writeGraph(*graph, os, data);
    size = os.tell() + (data ? data->os.tell() : 0);
    return error;
  };
  if (failed(check(context, writeAtomically(path, [&](raw_ostream &os) {
                     if (!externalData)
                       return write(os, std::nullopt);
                     return writeAtomically(dataPath, [&](raw_ostream &data) {
                       return write(
                           os, onnxio::ExternalData{
                                   llvm::sys::path::filename(dataPath), data});
                     });
                   }))))
    return failure();
  return size;
}

/// The final slash makes file operations fail unless this is a folder.
static std::string getFolder(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  return (folder.empty() ? "." : folder.str()) + "/";
}

/// Unlike `fs::equivalent`, this also works for files that do not exist yet.
static bool isSameFile(StringRef a, StringRef b) {
  namespace path = llvm::sys::path;
  return fs::equivalent(a, b) || (path::filename(a) == path::filename(b) &&
                                  fs::equivalent(getFolder(a), getFolder(b)));
}

LogicalResult checkOutputPath(MLIRContext *context, StringRef path,
                              ArrayRef<StringRef> extensions,
                              ArrayRef<StringRef> others) {
  auto refuse = [&](const Twine &cause) {
    return fail(context) << "cannot write '" << path << "': " << cause;
  };
  if (!llvm::is_contained(extensions, getExtension(path)))
    return refuse("the name must end in " + llvm::join(extensions, " or "));
  if (fs::exists(path) && !fs::is_regular_file(path))
    return refuse("it is not a regular file");
  if (std::error_code code = fs::access(getFolder(path), fs::AccessMode::Write))
    return refuse(code.message());
  for (StringRef other : others)
    if (isSameFile(path, other))
      return refuse("the command already uses that file");
  return success();
}

LogicalResult checkModelPath(MLIRContext *context, StringRef path,
                             bool externalData, ArrayRef<StringRef> others) {
  if (externalData && !isOnnxPath(path))
    return fail(context) << "--external-data needs a .onnx output";
  return checkOutputPath(context, path, {".onnx", ".mlirbc", ".mlir"}, others);
}

} // namespace qopt
