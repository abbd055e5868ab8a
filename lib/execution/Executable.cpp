#include "lib/execution/Executable.h"

#include "lib/data/Batching.h"
#include "lib/execution/CodeCache.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/OwnConstants.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/runtime/Threads.h"
#include "passes/gpu/Architecture.h"

using namespace mlir;

namespace qopt {

/// The runtime has no LLVM, so it throws.
static llvm::Error catchFailure(function_ref<void()> call) {
  try {
    call();
    return llvm::Error::success();
  } catch (const std::bad_alloc &) {
    return llvm::createStringError("out of memory");
  } catch (const std::exception &exception) {
    return llvm::createStringError(Twine(exception.what()));
  }
}

static const runtime::Backend *getOneDnn() {
  return &runtime::qopt_onednn_backend;
}

/// The newest that this machine's GPU can run.
static StringRef findGpuArch(int ordinal) {
  const runtime::cuda::Device &device = runtime::cuda::Device::get(ordinal);
  device.requireCapability(simt::kArchitectures[0].capability);
  constexpr int kFirstWithWarpgroups = 12040;
  return llvm::find_if(
             llvm::reverse(simt::kArchitectures),
             [&](const simt::Architecture &architecture) {
               return architecture.hasWarpgroups
                          ? architecture.capability == device.capability &&
                                device.driverVersion >= kFirstWithWarpgroups
                          : architecture.capability <= device.capability;
             })
      ->name;
}

Executable::Executable(int threads)
    : threads(threads > 0 ? threads : runtime::getNumThreads()) {}

/// If only the open form fails, it warns and fixes the shapes.
static FailureOr<Lowered> lowerAsOpenAsPossible(ModuleOp model,
                                                ArrayRef<TensorSpec> inputs,
                                                Machine machine,
                                                const Processor &host) {
  std::string cause;
  {
    ScopedDiagnosticHandler hold(model.getContext(), [&](Diagnostic &found) {
      bool isError = found.getSeverity() == DiagnosticSeverity::Error;
      if (isError && cause.empty())
        cause = found.str();
      return success(isError);
    });
    FailureOr<Lowered> open =
        lowerModel(model, inputs, machine, host, OpenShapes());
    if (succeeded(open))
      return open;
  }
  FailureOr<Lowered> fixed = lowerModel(model, inputs, machine, host);
  if (succeeded(fixed))
    emitWarning(UnknownLoc::get(model.getContext()))
        << "each new shape needs a compilation, as open shapes failed: "
        << cause;
  return fixed;
}

static FailureOr<CompiledCode>
generateForHost(ModuleOp model, ArrayRef<TensorSpec> inputs, Machine machine,
                const std::optional<OpenShapes> &open,
                std::vector<ModelStep> *steps = nullptr) {
  Processor host = Processor::getHost();
  FailureOr<Lowered> lowered =
      open && open->least.empty()
          ? lowerAsOpenAsPossible(model, inputs, machine, host)
          : lowerModel(model, inputs, machine, host, open);
  if (failed(lowered))
    return failure();
  SmallVector<StringRef> excluded;
  for (StringRef feature : {"avx2", "avxvnni", "avx512f", "avx512vnni"})
    if (!llvm::is_contained(host.features, feature))
      excluded.push_back(feature);
  CompiledCode compiled{std::move(lowered->inputs),
                        std::move(lowered->outputs),
                        {},
                        takeNewConstants(*lowered->module, model)};
  if (steps)
    *steps = std::move(lowered->steps);
  if (failed(check(model.getContext(),
                   generateCode(*lowered->module, JitEffort::RunOften, excluded)
                       .moveInto(compiled.code))))
    return failure();
  return compiled;
}

std::unique_ptr<Executable> Executable::link(MLIRContext *context,
                                             const CompiledCode &compiled,
                                             int threads) {
  JitProgram jit;
  if (failed(check(context,
                   linkInMemory(compiled.code, Lowered::kEntry).moveInto(jit))))
    return nullptr;
  std::unique_ptr<Executable> executable(new Executable(threads));
  executable->inputs = compiled.inputs;
  executable->outputs = compiled.outputs;
  executable->model = std::make_shared<runtime::Model>();
  executable->model->program = jit.program;
  executable->model->sizes = jit.sizes;
  executable->model->backend = getOneDnn();
  executable->model->owner = std::move(jit.owner);
  executable->constants = compiled.constants;
  return executable;
}

std::unique_ptr<Executable>
Executable::compileThroughCache(ModuleOp model, ArrayRef<TensorSpec> inputs,
                                Machine machine, int threads,
                                const std::optional<OpenShapes> &open) {
  MLIRContext *context = model.getContext();
  std::optional<CacheFolder> folder;
  if (failed(check(context, CacheFolder::open().moveInto(folder))))
    return nullptr;
  std::optional<CodeCache> cache;
  if (folder)
    cache.emplace(*folder, model, machine, Processor::getHost());

  // The first open code serves all shapes that it can. Others get their own.
  auto shapes = llvm::map_to_vector(inputs, std::mem_fn(&TensorSpec::shape));
  std::string exact = llvm::join(llvm::map_to_vector(shapes, formatShape), ",");
  std::string variant = open ? "open" : exact;
  for (int attempt = 0; cache && attempt < 2; ++attempt) {
    std::optional<CompiledCode> stored = cache->load(variant);
    if (!stored)
      break;
    std::unique_ptr<Executable> found = link(context, *stored, threads);
    if (!found || expectedToOptional(found->plan(shapes)))
      return found;
    variant = "open " + exact;
  }

  // An entry would hide a warning from the next user.
  bool hasWarned = false;
  ScopedDiagnosticHandler watch(context, [&](Diagnostic &diagnostic) {
    hasWarned |= diagnostic.getSeverity() == DiagnosticSeverity::Warning;
    return failure();
  });
  FailureOr<CompiledCode> compiled =
      generateForHost(model, inputs, machine, open);
  if (failed(compiled))
    return nullptr;
  if (cache && !hasWarned)
    cache->store(variant, *compiled);
  return link(context, *compiled, threads);
}

std::unique_ptr<Executable> Executable::compileInStages(ModuleOp model,
                                                        Machine machine,
                                                        int threads,
                                                        bool isOpen) {
  std::unique_ptr<Executable> executable(new Executable(threads));
  executable->inputs = qopt::getInputSpecs(getEntry(model));
  executable->outputs = qopt::getOutputSpecs(getEntry(model));
  executable->staged =
      StagedCode::compile(model, machine, executable->threads, isOpen);
  return executable->staged ? std::move(executable) : nullptr;
}

std::unique_ptr<Executable>
Executable::compile(ModuleOp model, ArrayRef<TensorSpec> inputs,
                    Machine machine, int threads,
                    const std::optional<OpenShapes> &open) {
  MLIRContext *context = model.getContext();
  if (machine.target == Target::Cuda && machine.gpuArch.empty() &&
      failed(check(context, catchFailure([&] {
                     machine.gpuArch = findGpuArch(machine.device);
                   }))))
    return nullptr;
  OwningOpRef<ModuleOp> fixed;
  if (needsStages(model)) {
    // Its shapes may be all that it decides by.
    if (!open && !(fixed = cloneWithShapes(model, inputs)))
      return nullptr;
    if (open || needsStages(*fixed))
      return compileInStages(model, machine, threads, open.has_value());
    model = *fixed;
  }
  std::unique_ptr<Executable> executable;
  std::vector<ModelStep> steps;
  if (machine.isCached && machine.purpose == Purpose::Run)
    executable = compileThroughCache(model, inputs, machine, threads, open);
  else if (FailureOr<CompiledCode> compiled =
               generateForHost(model, inputs, machine, open, &steps);
           succeeded(compiled))
    executable = link(context, *compiled, threads);
  if (!executable)
    return nullptr;
  executable->device = machine.device;
  if (failed(executable->prepareFirstContext(context)))
    return nullptr;
  executable->steps = std::move(steps);
  size_t kernel = 0;
  for (ModelStep &step : executable->steps)
    if (step.implementation.empty())
      step.implementation = executable->idleContexts.front()
                                ->getKernel(kernel++)
                                .getImplementation();
  return executable;
}

std::unique_ptr<Executable> Executable::load(MLIRContext *context,
                                             StringRef path, int threads,
                                             int device) {
  runtime::Library library = {};
  if (failed(check(context, catchFailure([&] {
                     library = runtime::loadLibrary(path.str(), getOneDnn);
                   }))))
    return nullptr;

  std::unique_ptr<Executable> executable(new Executable(threads));
  const runtime::Image &image = *library.image;
  for (int64_t i = 0; i < image.numInputs + image.numOutputs; ++i) {
    const runtime::Port &port = image.ports[i];
    (i < image.numInputs ? executable->inputs : executable->outputs)
        .push_back({std::string(port.name, port.nameLength),
                    static_cast<ElementType>(port.type),
                    Shape(port.shape, port.shape + port.rank)});
  }
  if (library.script)
    return succeeded(check(context, catchFailure([&] {
                             executable->staged = StagedCode::link(
                                 library, executable->threads, device);
                           })))
               ? std::move(executable)
               : nullptr;
  executable->model = std::move(library.model);
  executable->device = device;
  return succeeded(executable->prepareFirstContext(context))
             ? std::move(executable)
             : nullptr;
}

LogicalResult Executable::prepareFirstContext(MLIRContext *context) {
  if (failed(check(context, catchFailure([&] {
                     idleContexts.push_back(takeContext());
                   }))))
    return failure();
  for (const std::string &reason : idleContexts.front()->getSlowReasons())
    emitWarning(UnknownLoc::get(context), reason);
  if (runtime::cuda::Graph *graph = idleContexts.front()->getGraph())
    gpu = &graph->getDevice();
  else if (device > 0)
    return fail(context) << "--device needs a model for --target cuda";
  return success();
}

std::unique_ptr<runtime::Context> Executable::takeContext() {
  std::unique_lock lock(mutex);
  if (idleContexts.empty()) {
    lock.unlock();
    return std::make_unique<runtime::Context>(model, threads, device);
  }
  std::unique_ptr<runtime::Context> context = std::move(idleContexts.back());
  idleContexts.pop_back();
  return context;
}

llvm::Expected<Executable::Plan>
Executable::plan(ArrayRef<Shape> inputShapes) const {
  std::vector<int64_t> dims;
  for (auto [input, shape] : llvm::zip_equal(inputs, inputShapes)) {
    if (llvm::Error error = checkShape(input, shape))
      return error;
    llvm::append_range(dims, shape);
  }
  Plan plan;
  auto refuse = [&](const Twine &cause) {
    return llvm::createStringError(
        "the inputs have the shapes " +
        llvm::join(llvm::map_to_vector(inputShapes, formatShape), ", ") +
        ", but " + cause);
  };
  if (staged) {
    if (std::string refusal = staged->findRefusal(dims); !refusal.empty())
      return refuse(refusal);
    plan.inputShapes = inputShapes;
    return plan;
  }
  if (const char *refusal =
          model->sizes ? plan.sizes.compute(*model->sizes, dims) : nullptr)
    return refuse(refusal);
  ArrayRef<int64_t> computed = plan.sizes.outputDims;
  for (const TensorSpec &output : outputs) {
    Shape &shape = plan.outputShapes.emplace_back(output.shape);
    if (!model->sizes)
      continue;
    shape = Shape(computed.take_front(shape.size()));
    computed = computed.drop_front(shape.size());
    if (llvm::Error error = checkLimits(shape))
      return llvm::createStringError("output '" + output.name +
                                     "': " + toString(std::move(error)));
  }
  return plan;
}

llvm::Error
Executable::withContext(function_ref<void(runtime::Context &)> use) {
  std::unique_ptr<runtime::Context> context;
  llvm::Error error = catchFailure([&] {
    context = takeContext();
    use(*context);
  });
  std::lock_guard lock(mutex);
  if (context)
    idleContexts.push_back(std::move(context));
  return error;
}

static SmallVector<const void *, 16> appendSizes(ArrayRef<const void *> buffers,
                                                 const Executable::Plan &plan) {
  SmallVector<const void *, 16> all(buffers);
  all.push_back(plan.sizes.numbers.data());
  return all;
}

llvm::Error Executable::run(ArrayRef<const void *> buffers,
                            const runtime::Observer &observer,
                            const Plan *plan) {
  assert((plan || !model->sizes) && "open shapes need a plan");
  return withContext([&](runtime::Context &context) {
    if (!model->sizes)
      return context.run(buffers.data(), observer);
    context.reserveArena(plan->sizes.arenaBytes);
    context.run(appendSizes(buffers, *plan).data(), observer);
  });
}

llvm::Expected<std::vector<Tensor>>
Executable::compute(ArrayRef<const void *> buffers, const Plan &plan,
                    const runtime::Observer &observer) {
  std::vector<Tensor> results;
  if (staged) {
    std::vector<TensorSpec> given = inputs;
    for (auto [input, shape] : llvm::zip_equal(given, plan.inputShapes))
      input.shape = shape;
    if (llvm::Error error = catchFailure(
            [&] { results = staged->run(given, buffers, outputs, observer); }))
      return error;
    return results;
  }
  SmallVector<const void *> all(buffers);
  for (auto [spec, shape] : llvm::zip(outputs, plan.outputShapes))
    results.emplace_back(spec.type, shape);
  for (Tensor &result : results)
    all.push_back(result.bytes.data());
  if (llvm::Error error = run(all, observer, &plan))
    return error;
  return results;
}

llvm::Error Executable::runOnStream(ArrayRef<const void *> buffers,
                                    const Plan &plan, void *stream) {
  return withContext([&](runtime::Context &context) {
    context.getGraph()->runOnStream(appendSizes(buffers, plan).data(), stream);
  });
}

} // namespace qopt
