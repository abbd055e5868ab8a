#include "lib/driver/CompileLibrary.h"

#include "lib/aot/Header.h"
#include "lib/aot/Link.h"
#include "lib/aot/ObjectCode.h"
#include "lib/driver/Command.h"
#include "lib/driver/Ports.h"
#include "lib/driver/Seal.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace qopt {

/// The user named only the library, so the header must not replace their own.
static LogicalResult addHeader(CommandFiles &files, StringRef path) {
  if (failed(files.addOutput(path, {".h"})))
    return failure();
  auto existing = llvm::MemoryBuffer::getFile(path);
  if (readSeal(path) == Seal::Broken)
    return files.refuse(path, "it has been edited; remove or rename it");
  if (existing && !(*existing)->getBuffer().starts_with(kHeaderMark))
    return files.refuse(path, "it exists, and qopt-compile did not write it");
  return success();
}

static FailureOr<Lowered> lowerForRanges(ModuleOp model,
                                         const Settings &settings,
                                         const Processor &processor,
                                         std::vector<ShapeRange> &ranges) {
  MLIRContext *context = model.getContext();
  FailureOr<std::vector<ShapeRange>> found =
      findRanges(getEntry(model), settings.import);
  if (failed(found))
    return failure();
  ranges = std::move(*found);
  std::vector<TensorSpec> inputs = getInputSpecs(getEntry(model));
  OpenShapes open;
  for (auto [input, range] : llvm::zip(inputs, ranges)) {
    if (llvm::is_contained(range.most, kAnySize))
      return fail(context) << "input '" << input.name << "' has the shape "
                           << formatShape(input.shape)
                           << "; compiling needs a size or a range for each ?, "
                              "from --shape or --dim";
    input.shape = range.most;
    open.least.push_back(range.least);
  }
  if (failed(transform(model, buildLoweringPreparation)))
    return failure();
  return lowerModel(model, inputs, settings.getMachine(), processor, open);
}

LogicalResult compilePtx(ModuleOp model, StringRef path,
                         const Settings &settings, CommandFiles &files) {
  MLIRContext *context = model.getContext();
  if (settings.target != Target::Cuda)
    return fail(context) << "a .ptx output needs --target cuda";
  if (failed(files.addOutput(path, {".ptx"})))
    return failure();
  std::vector<ShapeRange> ranges;
  FailureOr<Lowered> lowered =
      lowerForRanges(model, settings, Processor::getHost(), ranges);
  if (failed(lowered) || failed(files.writeText(path, [&](raw_ostream &os) {
        os << lowered->ptx;
      })))
    return failure();
  return files.commit();
}

FailureOr<CompiledLibrary> compileLibrary(ModuleOp model, StringRef path,
                                          const Settings &settings,
                                          CommandFiles &files) {
  MLIRContext *context = model.getContext();
  SmallString<128> headerPath = path;
  llvm::sys::path::replace_extension(headerPath, ".h");
  Processor processor;
  if (failed(files.addOutput(path, {".so"})) ||
      failed(addHeader(files, headerPath)) ||
      failed(check(context, Processor::find(settings.cpu).moveInto(processor))))
    return failure();
  std::vector<ShapeRange> ranges;
  FailureOr<Lowered> lowered =
      lowerForRanges(model, settings, processor, ranges);
  if (failed(lowered))
    return failure();

  std::string prefix = getNamePrefix(path);
  auto writeObject = [&](llvm::raw_pwrite_stream &os) {
    return writeObjectCode(*lowered, processor, getAccessorName(prefix), os);
  };
  uint64_t bytes = 0;
  auto link = [&](raw_ostream &os) {
    llvm::Error error = linkLibrary(
        writeObject, llvm::sys::path::filename(path), processor.isArm, os);
    bytes = os.tell();
    return error;
  };
  auto printHeader = [&](raw_ostream &os) {
    std::string text;
    llvm::raw_string_ostream unsealed(text);
    writeHeader(prefix, lowered->inputs, lowered->outputs, ranges, unsealed);
    os << addSeal(text, "//");
  };
  if (failed(files.write(path, link, /*isExecutable=*/true)) ||
      failed(files.writeText(headerPath, printHeader)) ||
      failed(files.commit()))
    return failure();
  return CompiledLibrary{std::string(headerPath), processor.name, bytes};
}

} // namespace qopt
