#include "lib/runtime/Context.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace qopt::runtime {

static AlignedMemory allocate(size_t bytes, const char *purpose) {
  AlignedMemory memory = allocateOnHugePages(bytes);
  if (!memory)
    throw Failure(QOPT_ERROR_MEMORY, "out of memory for " +
                                         std::to_string(bytes) + " bytes of " +
                                         purpose);
  return memory;
}

static size_t countWeightBytes(const ConvDescriptor &conv) {
  size_t bytes = conv.inputType == DataType::F32 ? sizeof(float) : 1;
  for (int64_t axis = 0; axis < conv.spatialRank + 2; ++axis)
    bytes *= conv.weightsShape[axis];
  return bytes;
}

/// Once packed or uploaded, the weights would otherwise be resident twice.
static void unmapWeights(const void *weights, size_t bytes) {
  size_t offset = reinterpret_cast<uintptr_t>(weights) % getpagesize();
  madvise(const_cast<char *>(static_cast<const char *>(weights)) - offset,
          offset + bytes, MADV_DONTNEED);
}

template <typename Work>
void Context::attempt(Work work) noexcept {
  if (failure)
    return;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
}

void Context::rethrow() {
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
}

void Context::addConv(const ConvDescriptor &conv, const void *weights,
                      const float *scales, const float *bias,
                      const ConvExtension &extension, Task finish) {
  kernels.push_back(model->backend->createConv(
      conv, {weights, scales, bias, model->packedWeights[kernels.size()],
             extension, finish}));
  if (model->isMapped)
    unmapWeights(weights, countWeightBytes(conv));
}

void Context::addGraph(const char *ptx, int capability) {
  auto created = std::make_unique<cuda::Graph>(plan, ptx, capability,
                                               cuda::Device::get(device),
                                               model->onDevice[device]);
  graph = created.get();
  kernels.push_back(std::move(created));
  for (const cuda::Plan::Buffer &buffer : std::exchange(plan, {}).buffers)
    if (buffer.constant && model->isMapped)
      unmapWeights(buffer.constant, buffer.bytes);
}

Host Context::getServices() {
  Host services = {};
  services.createConv = [](Host *host, const ConvDescriptor *conv,
                           const void *weights, const float *scales,
                           const float *bias) {
    of(host).attempt(
        [&] { of(host).addConv(*conv, weights, scales, bias, {}, nullptr); });
  };
  services.createExtendedConv =
      [](Host *host, const ConvDescriptor *conv, const void *weights,
         const float *scales, const float *bias, const ConvExtension *extension,
         Task finish) {
        of(host).attempt([&] {
          of(host).addConv(*conv, weights, scales, bias, *extension, finish);
        });
      };
  services.createMatMul = [](Host *host, const MatMulDescriptor *product) {
    Context &self = of(host);
    self.attempt([&] {
      self.kernels.push_back(self.model->backend->createMatMul(*product));
    });
  };
  services.runKernel = [](Host *host, int64_t index, void *const *buffers) {
    Context &self = of(host);
    self.attempt([&] { self.runKernel(index, buffers); });
  };
  services.runOpenKernel = [](Host *host, int64_t index, void *const *buffers,
                              const int64_t *shapes) {
    Context &self = of(host);
    self.attempt([&] {
      if (self.kernels[index]->setShapes(shapes))
        self.bestTimes[index] = Clock::duration::max();
      self.runKernel(index, buffers);
    });
  };
  services.runParallel = [](Host *, Task task, void *const *buffers,
                            int64_t extent) {
    runtime::runParallel(task, buffers, extent);
  };
  services.check = [](Host *host, int64_t holds, const char *message) {
    if (!holds)
      of(host).attempt([&] { throw Failure(QOPT_ERROR_RUN, message); });
  };
  services.observe = [](Host *host, int64_t index, const float *data,
                        int64_t count) {
    if (const Observer &observer = *of(host).currentObserver)
      of(host).attempt([&] { observer(index, data, count); });
  };
  services.addDeviceBuffer = [](Host *host, DeviceRole role, int64_t bytes,
                                const void *constant) {
    of(host).attempt(
        [&] { of(host).plan.buffers.push_back({role, bytes, constant}); });
  };
  services.addLaunch = [](Host *host, const char *kernel, int64_t blocks,
                          int64_t threads, int64_t sharedBytes,
                          const DeviceAddress *arguments, int64_t count) {
    of(host).attempt([&] {
      of(host).plan.launches.push_back({kernel,
                                        blocks,
                                        static_cast<unsigned>(threads),
                                        static_cast<unsigned>(sharedBytes),
                                        {arguments, arguments + count}});
    });
  };
  services.describeLaunch = [](Host *host, const char *layer,
                               const char *choice,
                               const LaunchDetails *details) {
    of(host).attempt([&] {
      cuda::Launch &launch = of(host).plan.launches.back();
      launch.layer = layer;
      launch.choice = choice;
      launch.details = *details;
    });
  };
  services.addDeviceCheck = [](Host *host, int64_t buffer, int64_t offset,
                               const char *message) {
    of(host).attempt(
        [&] { of(host).plan.checks.push_back({{buffer, offset}, message}); });
  };
  services.createGraph = [](Host *host, const char *ptx, int64_t capability) {
    of(host).attempt(
        [&] { of(host).addGraph(ptx, static_cast<int>(capability)); });
  };
  return services;
}

Context::Context(std::shared_ptr<Model> sharedModel, int threads, int device)
    : Host(getServices()), model(std::move(sharedModel)),
      threads(threads > 0 ? threads : getNumThreads()), device(device) {
  reserveArena(*model->program.arenaBytes);
  ThreadScope scope(this->threads);
  plannedThreads = getNumThreads();
  std::lock_guard lock(model->mutex);
  model->program.load(this);
  rethrow();
  bestTimes.assign(kernels.size(), Clock::duration::max());
  size_t bytes = 0;
  for (const auto &kernel : kernels)
    bytes = std::max(bytes, kernel->getScratchBytes());
  scratch = allocate(bytes, "scratch");
}

void Context::reserveArena(size_t bytes) {
  // A graph has its own, on the GPU.
  if (graph || (arena && bytes <= arenaBytes))
    return;
  // Some room to spare saves allocating for each slightly larger shape.
  bytes = std::max(bytes, arenaBytes + arenaBytes / 4);
  arena.reset();
  arenaBytes = 0;
  arena = allocate(bytes, "intermediate tensors");
  arenaBytes = bytes;
}

void Context::runKernel(size_t index, void *const *buffers) {
  // Shorter delays come from caches, or from waking a thread.
  constexpr std::chrono::milliseconds kLeastDelay{1};
  Clock::time_point start = Clock::now();
  kernels[index]->run(buffers, scratch.get());
  Clock::duration taken = Clock::now() - start, &best = bestTimes[index];
  best = std::min(best, taken);
  if (taken > 2 * best + kLeastDelay)
    delays += taken - best;
}

void Context::runProgram(const void *const *buffers, void *memory,
                         const Observer &observer) {
  currentObserver = &observer;
  delays = {};
  model->program.run(buffers, memory, this);
}

/// oneDNN shares out a kernel's work when the kernel is made, and would skip
/// the shares of missing threads. So any other number needs kernels of its own.
void Context::runWithOneDnn(const void *const *buffers,
                            const Observer &observer) {
  ThreadScope scope(teamSize.choose(getNumThreads(), Clock::now()));
  int size = getNumThreads();
  if (size != plannedThreads && (!standIn || standIn->plannedThreads != size))
    standIn = std::make_unique<Context>(model, size);
  Context &runner = size == plannedThreads ? *this : *standIn;
  Clock::time_point start = Clock::now();
  runner.runProgram(buffers, arena.get(), observer);
  if (size > 1)
    teamSize.record(size, start, Clock::now(), runner.delays);
  runner.rethrow();
}

void Context::run(const void *const *buffers, const Observer &observer) {
  ThreadScope scope(threads);
  // A team would spin against the parallel regions that oneDNN opens.
  if (graph)
    runProgram(buffers, arena.get(), observer);
  else if (std::any_of(kernels.begin(), kernels.end(),
                       std::mem_fn(&Kernel::hasOwnThreading)))
    runWithOneDnn(buffers, observer);
  else
    runWithTeam(teamSize, [&] { runProgram(buffers, arena.get(), observer); });
  rethrow();
}

std::vector<std::string> Context::getSlowReasons() const {
  std::vector<std::string> reasons;
  for (const auto &kernel : kernels)
    if (std::string reason = kernel->getSlowReason(); !reason.empty())
      reasons.push_back(std::move(reason));
  return reasons;
}

} // namespace qopt::runtime
