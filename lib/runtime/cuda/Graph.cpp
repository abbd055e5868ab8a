#include "lib/runtime/cuda/Graph.h"

#include "lib/runtime/Failure.h"

#include <cstring>

namespace qopt::runtime::cuda {

static Address toAddress(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

static DeviceMemory allocate(const Plan::Buffer &buffer) {
  constexpr const char *kPurposes[] = {"an input", "an output",
                                       "intermediate tensors", "weights"};
  DeviceMemory memory;
  const auto &function = getDriver().cuMemAlloc_v2;
  // A kernel may read the first vector of an empty tensor, and discard it.
  size_t bytes = buffer.bytes > 0 ? buffer.bytes : kAlignment;
  check(function.unchecked(memory.receive(), bytes), function.name,
        ", for " + std::to_string(bytes) + " bytes of " +
            kPurposes[static_cast<size_t>(buffer.role)]);
  return memory;
}

Graph::Graph(Plan givenPlan, const char *ptx, int capability,
             std::shared_ptr<Residents> &shared)
    : driver(getDriver()), plan(std::move(givenPlan)),
      flags(plan.checks.size()) {
  requireCapability(capability);
  DeviceScope scope;
  driver.cuStreamCreate(stream.receive(), kNonBlockingStream);
  if (!shared)
    shared = load(ptx);
  residents = shared;
  for (const Plan::Buffer &buffer : plan.buffers)
    memory.push_back(buffer.role == DeviceRole::Constant ? DeviceMemory()
                                                         : allocate(buffer));
  capture();
}

std::shared_ptr<Residents> Graph::load(const char *ptx) {
  auto loaded = std::make_shared<Residents>();
  char log[1024] = {};
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes sizes so.
  void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
  Status status = driver.cuModuleLoadDataEx.unchecked(
      loaded->module.receive(), ptx, std::size(options), options, values);
  check(status, driver.cuModuleLoadDataEx.name,
        log[0] ? ": " + std::string(log, std::strcspn(log, "\n")) : "");

  for (const Plan::Launch &launch : plan.launches) {
    Handle &function = loaded->functions.emplace_back();
    driver.cuModuleGetFunction(&function, loaded->module, launch.kernel);
    driver.cuFuncSetAttribute(function, kMaxDynamicSharedBytes,
                              static_cast<int>(launch.sharedBytes));
  }
  for (const Plan::Buffer &buffer : plan.buffers) {
    bool isConstant = buffer.role == DeviceRole::Constant;
    loaded->constants.push_back(isConstant ? allocate(buffer) : DeviceMemory());
    if (isConstant && buffer.bytes > 0)
      driver.cuMemcpyAsync(loaded->constants.back(), toAddress(buffer.constant),
                           buffer.bytes, stream);
  }
  driver.cuStreamSynchronize(stream);
  return loaded;
}

Address Graph::resolve(DeviceAddress address) const {
  Address own = memory[address.buffer];
  return (own ? own : Address(residents->constants[address.buffer])) +
         address.offset;
}

void Graph::capture() {
  Owned<Handle, &Driver::cuGraphDestroy> graph;
  driver.cuStreamBeginCapture_v2(stream, kThreadLocalCapture);
  try {
    for (size_t index = 0; index < plan.launches.size(); ++index) {
      const Plan::Launch &launch = plan.launches[index];
      std::vector<Address> addresses(launch.arguments.size());
      std::vector<void *> arguments(addresses.size());
      for (size_t i = 0; i < addresses.size(); ++i) {
        addresses[i] = resolve(launch.arguments[i]);
        arguments[i] = &addresses[i];
      }
      driver.cuLaunchKernel(residents->functions[index], launch.blocks, 1, 1,
                            launch.threads, 1, 1, launch.sharedBytes, stream,
                            arguments.data(), nullptr);
    }
  } catch (...) {
    // Until the capture ends, this thread could free nothing.
    driver.cuStreamEndCapture.unchecked(stream, graph.receive());
    throw;
  }
  driver.cuStreamEndCapture(stream, graph.receive());
  driver.cuGraphInstantiateWithFlags(executable.receive(), graph, 0);
}

void Graph::enqueue(void *const *buffers) {
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    if (auto [role, bytes, _] = plan.buffers[i];
        role == DeviceRole::Input && bytes > 0)
      driver.cuMemcpyAsync(memory[i], toAddress(buffers[i]), bytes, stream);
  driver.cuGraphLaunch(executable, stream);
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    if (auto [role, bytes, _] = plan.buffers[i];
        role == DeviceRole::Output && bytes > 0)
      driver.cuMemcpyAsync(toAddress(buffers[i]), memory[i], bytes, stream);
  for (size_t i = 0; i < flags.size(); ++i)
    driver.cuMemcpyAsync(toAddress(&flags[i]), resolve(plan.checks[i].flag), 1,
                         stream);
}

void Graph::run(void *const *buffers, void *) {
  DeviceScope scope;
  try {
    enqueue(buffers);
  } catch (...) {
    // The caller may free its buffers next.
    driver.cuStreamSynchronize.unchecked(stream);
    throw;
  }
  driver.cuStreamSynchronize(stream);
  for (size_t i = 0; i < flags.size(); ++i)
    if ((flags[i] & 1) == 0)
      throw Failure(QOPT_ERROR_RUN, plan.checks[i].message);
}

void Graph::replay(int count) {
  DeviceScope scope;
  for (int i = 0; i < count; ++i)
    driver.cuGraphLaunch(executable, stream);
  driver.cuStreamSynchronize(stream);
}

} // namespace qopt::runtime::cuda
