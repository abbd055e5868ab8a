#include "lib/driver/CompileLibrary.h"

#include "lib/data/AtomicFile.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Signature.h"
#include "lib/library/Header.h"
#include "lib/library/Link.h"
#include "lib/library/ObjectCode.h"
#include "passes/Pipelines.h"

#include "llvm/Support/Path.h"

using namespace mlir;

namespace qopt {

/// The user named only the library, so the header must not replace their own.
static LogicalResult checkHeaderPath(MLIRContext *context, StringRef path) {
  if (failed(checkOutputPath(context, path, {".h"}, {})))
    return failure();
  auto existing = llvm::MemoryBuffer::getFile(path);
  if (existing && !(*existing)->getBuffer().starts_with(kHeaderMark))
    return fail(context) << "cannot write '" << path
                         << "': it exists, and qopt-compile did not write it";
  return success();
}

static LogicalResult checkStatic(MLIRContext *context,
                                 ArrayRef<TensorSpec> inputs) {
  for (const TensorSpec &input : inputs)
    if (llvm::is_contained(input.shape, kAnySize))
      return fail(context) << "input '" << input.name << "' has the shape "
                           << formatShape(input.shape)
                           << "; compiling needs each ? fixed with --shape";
  return success();
}

static FailureOr<Lowered> lowerStatic(ModuleOp model, const Settings &settings,
                                      const Processor &processor) {
  std::vector<TensorSpec> inputs = getInputSpecs(getEntry(model));
  if (failed(checkStatic(model.getContext(), inputs)) ||
      failed(transform(model, buildLoweringPreparation)))
    return failure();
  return lowerModel(model, inputs, settings.getMachine(), processor);
}

LogicalResult compilePtx(ModuleOp model, StringRef path,
                         const Settings &settings) {
  MLIRContext *context = model.getContext();
  if (settings.target != Target::Cuda)
    return fail(context) << "a .ptx output needs --target cuda";
  if (failed(checkOutputPath(context, path, {".ptx"}, {})))
    return failure();
  FailureOr<Lowered> lowered =
      lowerStatic(model, settings, Processor::getHost());
  if (failed(lowered))
    return failure();
  return writeFile(context, path, [&](raw_ostream &os) { os << lowered->ptx; });
}

FailureOr<CompiledLibrary> compileLibrary(ModuleOp model, StringRef path,
                                          const Settings &settings) {
  MLIRContext *context = model.getContext();
  SmallString<128> headerPath = path;
  llvm::sys::path::replace_extension(headerPath, ".h");
  Processor processor;
  if (failed(checkOutputPath(context, path, {".so"}, {})) ||
      failed(checkHeaderPath(context, headerPath)) ||
      failed(check(context, Processor::find(settings.cpu).moveInto(processor))))
    return failure();
  FailureOr<Lowered> lowered = lowerStatic(model, settings, processor);
  if (failed(lowered))
    return failure();

  std::string prefix = getNamePrefix(path);
  auto writeObject = [&](llvm::raw_pwrite_stream &os) {
    return writeObjectCode(*lowered, processor, getAccessorName(prefix), os);
  };
  uint64_t bytes = 0;
  // Nested, so that a header is kept only with its library.
  auto writeBoth = [&](raw_ostream &header) {
    writeHeader(prefix, lowered->inputs, lowered->outputs, header);
    return writeAtomically(
        path,
        [&](raw_ostream &os) {
          llvm::Error error =
              linkLibrary(writeObject, llvm::sys::path::filename(path),
                          processor.isArm, os);
          bytes = os.tell();
          return error;
        },
        /*isExecutable=*/true);
  };
  if (failed(check(context, writeAtomically(headerPath, writeBoth))))
    return failure();
  return CompiledLibrary{std::string(headerPath), processor.name, bytes};
}

} // namespace qopt
