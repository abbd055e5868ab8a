#include "python/native/Model.h"

#include "lib/driver/CompileLibrary.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "llvm/Support/FileSystem.h"

using namespace mlir;

namespace qopt::python {

OwningOpRef<ModuleOp> openSource(const Source &source, MLIRContext *context,
                                 const Settings &settings) {
  if (const auto *proto = std::get_if<nb::bytes>(&source))
    return parseOnnx({toRef(*proto), "the ModelProto"}, context,
                     settings.import);
  if (const auto *model = std::get_if<const Model *>(&source)) {
    OwningOpRef<ModuleOp> module = (*model)->open(context);
    if (!module || failed(applyImportOptions(*module, settings.import)))
      return nullptr;
    return module;
  }
  return loadModel(std::get<std::filesystem::path>(source).native(), context,
                   settings.import);
}

std::string getSourcePath(const Source &source) {
  if (const auto *model = std::get_if<const Model *>(&source))
    return (*model)->sourcePath;
  const auto *path = std::get_if<std::filesystem::path>(&source);
  std::error_code code;
  return path ? std::filesystem::absolute(*path, code).native() : "";
}

/// In a temporary file, whose pages can be dropped. Null if there is no room.
static std::unique_ptr<llvm::MemoryBuffer> storeInFile(ModuleOp module) {
  namespace fs = llvm::sys::fs;
  int descriptor = -1;
  SmallString<128> path;
  if (fs::createTemporaryFile("qopt", "mlirbc", descriptor, path))
    return nullptr;
  std::ignore = fs::remove(path);
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  writeBytecode(module, os);
  os.flush();
  bool isWritten = !os.has_error();
  os.clear_error();
  if (!isWritten)
    return nullptr;
  auto buffer = llvm::MemoryBuffer::getOpenFile(
      descriptor, "the model", os.tell(), /*RequiresNullTerminator=*/true,
      /*IsVolatile=*/false, kBytecodeAlignment);
  return buffer ? std::move(*buffer) : nullptr;
}

static std::unique_ptr<llvm::MemoryBuffer> storeInMemory(ModuleOp module) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  writeBytecode(module, os);
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytes.size(), "the model", kBytecodeAlignment);
  if (!buffer)
    throw std::bad_alloc();
  llvm::copy(bytes, buffer->getBufferStart());
  return buffer;
}

Model::Model(ModuleOp module)
    : inputs(getInputSpecs(getEntry(module))),
      outputs(getOutputSpecs(getEntry(module))), bytecode(storeInFile(module)) {
  if (!bytecode)
    bytecode = storeInMemory(module);
}

OwningOpRef<ModuleOp> Model::open(MLIRContext *context) const {
  return parseModel(llvm::MemoryBuffer::getMemBuffer(*bytecode), context);
}

static std::unique_ptr<Model> load(const Source &source,
                                   const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kLoadSteps);
  std::unique_ptr<Model> model;
  callReleased(createContext().get(), [&](MLIRContext *context) {
    if (OwningOpRef<ModuleOp> module = openSource(source, context, settings))
      model = std::make_unique<Model>(*module);
    return success(model != nullptr);
  });
  model->sourcePath = getSourcePath(source);
  return model;
}

static void save(const Model &model, const std::filesystem::path &file,
                 const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kSaveSteps);
  StringRef path = file.native();
  callReleased(
      createContext().get(), [&](MLIRContext *context) -> LogicalResult {
        CommandFiles files(context);
        if (failed(files.addInputModel(model.sourcePath)) ||
            failed(addOutputModel(files, path, settings.externalData)))
          return failure();
        OwningOpRef<ModuleOp> module = model.open(context);
        if (!module)
          return failure();
        bool isOnnx = isOnnxPath(path);
        if ((isOnnx && failed(transform(*module, buildQdqPipeline))) ||
            failed(isOnnx
                       ? saveOnnx(*module, path, settings.externalData, files)
                       : saveMlir(*module, path, files)))
          return failure();
        return files.commit();
      });
}

static void saveLibrary(const Model &model, const std::filesystem::path &path,
                        const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kLibrarySteps);
  callReleased(
      createContext().get(), [&](MLIRContext *context) -> LogicalResult {
        OwningOpRef<ModuleOp> module = openSource(&model, context, settings);
        CommandFiles files(context);
        if (!module || failed(files.addInputModel(model.sourcePath)))
          return failure();
        return compileLibrary(*module, path.native(), settings, files);
      });
}

void bindModel(nb::module_ &module) {
  nb::class_<Model>(module, "Model")
      .def_prop_ro("inputs",
                   [](const Model &self) { return toTuples(self.inputs); })
      .def_prop_ro("outputs",
                   [](const Model &self) { return toTuples(self.outputs); })
      .def("save", save)
      .def("save_library", saveLibrary);
  module.def("load", load);
}

} // namespace qopt::python
