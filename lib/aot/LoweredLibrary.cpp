// A stage is lowered for an example of its shapes. Found sizes are not known
// here, so a walk through the script guesses them.

#include "lib/aot/LoweredLibrary.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/runtime/Abi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace qopt {

/// The inputs of each stage.
using Examples = std::vector<std::vector<TensorSpec>>;

/// Takes no jump, so that it meets each stage once.
static FailureOr<Examples> guessShapes(const Stages &stages,
                                       ArrayRef<Shape> inputs, int64_t found) {
  using runtime::Command;
  std::vector<Shape> slots = inputs;
  slots.resize(stages.numSlots);
  Examples examples;
  for (auto next = stages.words.begin(); next != stages.words.end();) {
    auto command = static_cast<Command>(*next++);
    if (command == Command::Run) {
      ModuleOp stage = *stages.models[*next];
      next += 3;
      for (TensorSpec &input :
           examples.emplace_back(getInputSpecs(getEntry(stage))))
        input.shape = slots[*next++];
      OwningOpRef<ModuleOp> fixed = cloneWithShapes(stage, examples.back());
      if (!fixed)
        return failure();
      for (const TensorSpec &output : getOutputSpecs(getEntry(*fixed)))
        slots[*next++] = output.shape;
      continue;
    }
    if (command == Command::Copy)
      slots[next[1]] = slots[next[0]];
    if (command == Command::Measure || command == Command::Append)
      slots[next[1]] = {found};
    if (command == Command::Append)
      slots[next[1]].append(slots[next[0]]);
    next += command == Command::Jump    ? 1
            : command == Command::Clear ? 2 + next[1]
                                        : 2;
  }
  return examples;
}

static std::vector<Examples> listExamples(MLIRContext *context,
                                          const Stages &stages,
                                          ArrayRef<ShapeRange> ranges) {
  ScopedDiagnosticHandler quiet(context,
                                [](Diagnostic &) { return success(); });
  std::vector<Examples> all;
  for (auto end : {&ShapeRange::most, &ShapeRange::least}) {
    auto shapes = llvm::map_to_vector(ranges, std::mem_fn(end));
    for (int64_t found : {1024, 64, 2})
      if (FailureOr<Examples> examples = guessShapes(stages, shapes, found);
          succeeded(examples))
        all.push_back(std::move(*examples));
  }
  return all;
}

/// A dimension that differs between examples must have stayed open.
static LogicalResult checkOpen(const Lowered &stage,
                               ArrayRef<TensorSpec> other) {
  for (auto [input, example] : llvm::zip(stage.inputs, other))
    for (auto [axis, own, size] : llvm::enumerate(input.shape, example.shape))
      if (own != kAnySize && own != size)
        return fail(stage.module.get().getContext())
               << "axis " << axis << " of tensor '" << input.name
               << "' can change between runs, but an op that reads it needs "
                  "one size for it; give the inputs' dimension behind it a "
                  "size instead of a range";
  return success();
}

static LogicalResult lowerStages(ModuleOp model, Machine machine,
                                 const Processor &processor,
                                 LoweredLibrary &library) {
  FailureOr<Stages> stages = cutIntoStages(model);
  if (failed(stages))
    return failure();
  std::vector<Examples> examples =
      listExamples(model.getContext(), *stages, library.ranges);
  if (examples.empty()) {
    // This time, it says why.
    return guessShapes(
        *stages,
        llvm::map_to_vector(library.ranges, std::mem_fn(&ShapeRange::most)), 2);
  }
  for (auto [index, stage] : llvm::enumerate(stages->models)) {
    FailureOr<Lowered> part = lowerModel(*stage, examples.front()[index],
                                         machine, processor, OpenShapes());
    if (failed(part))
      return failure();
    for (const Examples &other : examples)
      if (failed(checkOpen(*part, other[index])))
        return failure();
    library.parts.push_back(std::move(*part));
  }
  library.inputs = getInputSpecs(getEntry(model));
  library.outputs = getOutputSpecs(getEntry(model));
  library.script = std::move(stages->words);
  library.numSlots = stages->numSlots;
  return success();
}

FailureOr<LoweredLibrary> lowerLibrary(ModuleOp model,
                                       std::vector<ShapeRange> ranges,
                                       Machine machine,
                                       const Processor &processor) {
  LoweredLibrary library;
  library.context = model.getContext();
  library.ranges = std::move(ranges);
  if (needsStages(model)) {
    if (failed(lowerStages(model, machine, processor, library)))
      return failure();
    return library;
  }
  std::vector<TensorSpec> inputs = getInputSpecs(getEntry(model));
  OpenShapes open;
  for (auto [input, range] : llvm::zip(inputs, library.ranges)) {
    input.shape = range.most;
    open.least.push_back(range.least);
  }
  FailureOr<Lowered> whole =
      lowerModel(model, inputs, machine, processor, open);
  if (failed(whole))
    return failure();
  library.inputs = whole->inputs;
  library.outputs = whole->outputs;
  library.parts.push_back(std::move(*whole));
  return library;
}

Processor keepUsedFeatures(Processor processor, const LoweredLibrary &library) {
  llvm::SmallDenseSet<StringRef, 16> used = {
      "sse3", "ssse3", "sse4.1",  "sse4.2",   "avx",      "avx2",
      "fma",  "f16c",  "avx512f", "avx512bw", "avx512dq", "avx512vl"};
  for (const Lowered &part : library.parts)
    part.module.get().walk([&](LLVM::CallIntrinsicOp call) {
      StringRef name = call.getIntrin();
      // With VNNI, LLVM fuses a product of words and its sum.
      if (name.contains(".vpdp") || name.contains(".pmadd") ||
          name.contains(".sdot"))
        used.insert(processor.getIsa().name);
      if (name.contains(".tdp"))
        used.insert_range(ArrayRef<StringRef>{"amx-tile", "amx-int8"});
    });
  llvm::erase_if(processor.features,
                 [&](StringRef feature) { return !used.contains(feature); });
  return processor;
}

} // namespace qopt
