#include "lib/driver/ModelFile.h"

#include "lib/data/AtomicFile.h"
#include "lib/driver/Command.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Import.h"
#include "passes/lower/Passes.h"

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

static OwningOpRef<ModuleOp> parseModel(StringRef path, MLIRContext *context,
                                        const InputShapes &shapes) {
  // Aligned, so that bytecode's weights can be used where they are.
  auto file =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                  /*RequiresNullTerminator=*/true,
                                  /*IsVolatile=*/false, llvm::Align(64));
  if (!file) {
    fail(context) << "cannot read '" << path
                  << "': " << file.getError().message();
    return nullptr;
  }
  std::string extension = getExtension(path);
  if (extension == ".onnx")
    return importOnnx(**file, context, shapes);
  if (extension != ".mlir" && extension != ".mlirbc") {
    fail(context) << "'" << path << "' is not a .onnx, .mlir or .mlirbc file";
    return nullptr;
  }
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*file), SMLoc());
  return parseSourceFile<ModuleOp>(sources, context);
}

static LogicalResult applyShapes(func::FuncOp entry,
                                 const InputShapes &shapes) {
  std::vector<TensorSpec> inputs = getInputSpecs(entry);
  SmallVector<StringRef> names;
  SmallVector<SmallVector<int64_t>> ordered;
  for (auto [input, type] : llvm::zip(inputs, entry.getArgumentTypes())) {
    names.push_back(input.name);
    ordered.push_back(shapes.contains(input.name)
                          ? shapes.at(input.name)
                          : llvm::to_vector(cast<ShapedType>(type).getShape()));
  }
  for (StringRef name : shapes.keys())
    if (!llvm::is_contained(names, name))
      return fail(entry.getContext())
             << "--shape names '" << name << "', but the model's inputs are '"
             << llvm::join(names, "', '") << "'";
  return specializeShapes(entry, ordered);
}

OwningOpRef<ModuleOp> loadModel(StringRef path, MLIRContext *context,
                                const InputShapes &shapes) {
  OwningOpRef<ModuleOp> model = parseModel(path, context, shapes);
  if (!model || failed(verifyModel(*model)) ||
      failed(applyShapes(getEntry(*model), shapes)))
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

LogicalResult saveModel(ModuleOp model, StringRef path) {
  return writeFile(model.getContext(), path, [&](raw_ostream &os) {
    // Bytecode of the default version cannot fail to be written.
    if (getExtension(path) == ".mlirbc")
      (void)writeBytecodeToFile(model, os);
    else
      model.print(os);
  });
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
  if (path.empty())
    return success();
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

} // namespace qopt
