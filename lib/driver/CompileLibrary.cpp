#include "lib/driver/CompileLibrary.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Caches.h"
#include "lib/aot/Header.h"
#include "lib/aot/ObjectCode.h"
#include "lib/driver/Command.h"
#include "lib/driver/ModelFile.h"
#include "lib/driver/Ports.h"
#include "lib/driver/Seal.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Caches.h"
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

/// Leaves `ranges` in the order of the new inputs and of their axes.
static LogicalResult keepState(ModuleOp model,
                               std::vector<ShapeRange> &ranges) {
  llvm::StringMap<ShapeRange> byName;
  for (auto [input, range] : llvm::zip(getInputSpecs(getEntry(model)), ranges))
    byName[input.name] = range;
  for (const qnn::Cache &cache : qnn::findCaches(getEntry(model))) {
    ShapeRange range = ranges[cache.past.getArgNumber()];
    for (Shape *end : {&range.least, &range.most})
      std::rotate(end->begin(), &(*end)[cache.axis], &(*end)[cache.axis] + 1);
    byName[runtime::kStatePrefix + qnn::getTensorName(cache.past).str()] =
        range;
  }
  if (failed(keepCaches(model)))
    return failure();
  ranges.clear();
  for (const TensorSpec &input : getInputSpecs(getEntry(model)))
    ranges.push_back(byName.lookup(input.name));
  return success();
}

static FailureOr<LoweredLibrary> lowerForRanges(ModuleOp model,
                                                const Settings &settings,
                                                const Processor &processor) {
  FailureOr<std::vector<ShapeRange>> ranges =
      findRanges(getEntry(model), settings.import);
  if (failed(ranges))
    return failure();
  for (auto [input, range] : llvm::zip(getInputSpecs(getEntry(model)), *ranges))
    if (llvm::is_contained(range.most, kAnySize))
      return fail(model.getContext())
             << "input '" << input.name << "' has the shape "
             << formatShape(input.shape)
             << "; compiling needs a size or a range for each ?, from --shape "
                "or --dim";
  if ((settings.keepsState && failed(keepState(model, *ranges))) ||
      failed(transform(model, buildLoweringPreparation)))
    return failure();
  return lowerLibrary(model, std::move(*ranges), settings.getMachine(),
                      processor);
}

LogicalResult compilePtx(ModuleOp model, StringRef path,
                         const Settings &settings, CommandFiles &files) {
  MLIRContext *context = model.getContext();
  if (settings.target != Target::Cuda)
    return fail(context) << "a .ptx output needs --target cuda";
  if (failed(files.addOutput(path, {".ptx"})))
    return failure();
  FailureOr<LoweredLibrary> lowered =
      lowerForRanges(model, settings, Processor::getHost());
  if (succeeded(lowered) && !lowered->script.empty())
    return fail(context)
           << "the model runs in stages, so it has no single PTX; "
              "compile a .so";
  if (failed(lowered) || failed(files.writeText(path, [&](raw_ostream &os) {
        os << lowered->parts.front().ptx;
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
  FailureOr<LoweredLibrary> lowered =
      lowerForRanges(model, settings, processor);
  if (failed(lowered))
    return failure();

  processor = keepUsedFeatures(processor, *lowered);

  std::string prefix = getNamePrefix(path);
  std::string accessor = getAccessorName(prefix);
  uint64_t bytes = 0;
  auto link = [&](raw_ostream &os) {
    llvm::Error error =
        linkLibrary(listObjects(*lowered, processor, accessor),
                    llvm::sys::path::filename(path), processor.isArm, os);
    bytes = os.tell();
    return error;
  };
  auto printHeader = [&](raw_ostream &os) {
    std::string text;
    llvm::raw_string_ostream unsealed(text);
    writeHeader(prefix, *lowered, processor, unsealed);
    os << addSeal(text, "//");
  };
  if (failed(files.write(path, link, /*isExecutable=*/true)) ||
      failed(files.writeText(headerPath, printHeader)) ||
      failed(files.commit()))
    return failure();
  return CompiledLibrary{std::string(headerPath), processor.name,
                         describeFeatures(processor), bytes};
}

} // namespace qopt
