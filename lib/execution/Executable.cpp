#include "lib/execution/Executable.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/OwnConstants.h"
#include "lib/jit/Jit.h"
#include "lib/runtime/Library.h"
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
static StringRef findGpuArch() {
  int capability =
      runtime::cuda::requireCapability(simt::kArchitectures[0].capability);
  return llvm::find_if(llvm::reverse(simt::kArchitectures),
                       [&](const simt::Architecture &architecture) {
                         return architecture.capability <= capability;
                       })
      ->name;
}

Executable::Executable(int threads)
    : threads(threads > 0 ? threads : runtime::getNumThreads()) {}

std::unique_ptr<Executable> Executable::compile(ModuleOp model,
                                                ArrayRef<TensorSpec> inputs,
                                                Machine machine, int threads) {
  MLIRContext *context = model.getContext();
  if (machine.target == Target::Cuda && machine.gpuArch.empty() &&
      failed(check(context,
                   catchFailure([&] { machine.gpuArch = findGpuArch(); }))))
    return nullptr;
  Processor host = Processor::getHost();
  FailureOr<Lowered> lowered = lowerModel(model, inputs, machine, host);
  if (failed(lowered))
    return nullptr;
  SmallVector<StringRef> excluded;
  for (StringRef feature : {"avx2", "avxvnni", "avx512f", "avx512vnni"})
    if (!llvm::is_contained(host.features, feature))
      excluded.push_back(feature);
  JitProgram jit;
  std::shared_ptr<void> constants = takeNewConstants(*lowered->module, model);
  if (failed(check(context, compileInMemory(*lowered->module, Lowered::kEntry,
                                            JitEffort::RunOften, excluded)
                                .moveInto(jit))))
    return nullptr;

  std::unique_ptr<Executable> executable(new Executable(threads));
  executable->inputs = std::move(lowered->inputs);
  executable->outputs = std::move(lowered->outputs);
  executable->model = std::make_shared<runtime::Model>();
  executable->model->program = jit.program;
  executable->model->backend = getOneDnn();
  executable->model->owner = std::move(jit.owner);
  executable->constants = std::move(constants);
  if (failed(executable->prepareFirstContext(context)))
    return nullptr;
  executable->steps = std::move(lowered->steps);
  size_t kernel = 0;
  for (ModelStep &step : executable->steps)
    if (step.implementation.empty())
      step.implementation = executable->idleContexts.front()
                                ->getKernel(kernel++)
                                .getImplementation();
  return executable;
}

std::unique_ptr<Executable> Executable::load(MLIRContext *context,
                                             StringRef path, int threads) {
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
  executable->model = std::move(library.model);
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
  return success();
}

std::unique_ptr<runtime::Context> Executable::takeContext() {
  std::unique_lock lock(mutex);
  if (idleContexts.empty()) {
    lock.unlock();
    return std::make_unique<runtime::Context>(model, threads);
  }
  std::unique_ptr<runtime::Context> context = std::move(idleContexts.back());
  idleContexts.pop_back();
  return context;
}

llvm::Error Executable::run(ArrayRef<const void *> buffers,
                            const runtime::Observer &observer) {
  std::unique_ptr<runtime::Context> context;
  llvm::Error error = catchFailure([&] {
    context = takeContext();
    context->run(buffers.data(), observer);
  });
  std::lock_guard lock(mutex);
  if (context)
    idleContexts.push_back(std::move(context));
  return error;
}

} // namespace qopt
