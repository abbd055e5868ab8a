#include "lib/runtime/cuda/Graph.h"

#include "lib/runtime/Failure.h"

#include <algorithm>
#include <cstring>

namespace qopt::runtime::cuda {

static Address toAddress(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

static void allocate(DeviceMemory &memory, DeviceRole role, int64_t wanted) {
  constexpr const char *kPurposes[] = {"an input", "an output",
                                       "intermediate tensors", "weights"};
  memory.reset();
  const auto &function = getDriver().cuMemAlloc_v2;
  // A kernel may read the first vector of an empty tensor, and discard it.
  size_t bytes = wanted > 0 ? wanted : kAlignment;
  check(function.unchecked(memory.receive(), bytes), function.name,
        ", for " + std::to_string(bytes) + " bytes of " +
            kPurposes[static_cast<size_t>(role)]);
}

/// How much of the list of sizes `plan` refers to.
static size_t countSizes(const Plan &plan) {
  int64_t lowest = 0;
  for (const Plan::Buffer &buffer : plan.buffers)
    lowest = std::min(lowest, buffer.bytes);
  for (const Plan::Check &check : plan.checks)
    lowest = std::min(lowest, check.flag.offset);
  for (const Plan::Launch &launch : plan.launches) {
    lowest = std::min(lowest, launch.blocks);
    for (DeviceAddress argument : launch.arguments)
      lowest = std::min(lowest, argument.offset);
  }
  return -lowest;
}

Graph::Graph(Plan givenPlan, const char *ptx, int capability,
             std::shared_ptr<Residents> &shared)
    : driver(getDriver()), plan(std::move(givenPlan)),
      memory(plan.buffers.size()), capacities(memory.size()),
      sizes(countSizes(plan)), flags(plan.checks.size()) {
  requireCapability(capability);
  DeviceScope scope;
  driver.cuStreamCreate(stream.receive(), kNonBlockingStream);
  if (!shared)
    shared = load(ptx);
  residents = shared;
  if (!sizes.empty())
    return;
  reserveMemory();
  capture();
}

void Graph::reserveMemory() {
  for (size_t i = 0; i < memory.size(); ++i) {
    DeviceRole role = plan.buffers[i].role;
    int64_t bytes = evaluate(plan.buffers[i].bytes);
    if (role == DeviceRole::Constant || (memory[i] && bytes <= capacities[i]))
      continue;
    bytes = std::max(bytes, std::exchange(capacities[i], 0) * 5 / 4);
    allocate(memory[i], role, bytes);
    capacities[i] = bytes;
  }
  hasMemory = true;
}

bool Graph::readSizes(void *const *buffers) {
  if (sizes.empty())
    return false;
  auto ports = std::count_if(plan.buffers.begin(), plan.buffers.end(),
                             [](const Plan::Buffer &buffer) {
                               return buffer.role < DeviceRole::Arena;
                             });
  const auto *given = static_cast<const int64_t *>(buffers[ports]);
  if (hasMemory && std::equal(sizes.begin(), sizes.end(), given))
    return false;
  std::copy_n(given, sizes.size(), sizes.begin());
  executable.reset();
  hasMemory = false;
  reserveMemory();
  return true;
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
    loaded->constants.emplace_back();
    if (isConstant)
      allocate(loaded->constants.back(), buffer.role, buffer.bytes);
    if (isConstant && buffer.bytes > 0)
      driver.cuMemcpyAsync(loaded->constants.back(), toAddress(buffer.constant),
                           buffer.bytes, stream);
  }
  driver.cuStreamSynchronize(stream);
  return loaded;
}

Address Graph::resolve(DeviceAddress address) const {
  if (address.buffer < 0)
    return evaluate(address.offset);
  Address own = memory[address.buffer];
  return (own ? own : Address(residents->constants[address.buffer])) +
         evaluate(address.offset);
}

void Graph::launchAll() {
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    const Plan::Launch &launch = plan.launches[index];
    std::vector<Address> addresses(launch.arguments.size());
    std::vector<void *> arguments(addresses.size());
    for (size_t i = 0; i < addresses.size(); ++i) {
      addresses[i] = resolve(launch.arguments[i]);
      arguments[i] = &addresses[i];
    }
    if (auto blocks = static_cast<unsigned>(evaluate(launch.blocks)))
      driver.cuLaunchKernel(residents->functions[index], blocks, 1, 1,
                            launch.threads, 1, 1, launch.sharedBytes, stream,
                            arguments.data(), nullptr);
  }
}

void Graph::capture() {
  if (executable)
    return;
  Owned<Handle, &Driver::cuGraphDestroy> graph;
  driver.cuStreamBeginCapture_v2(stream, kThreadLocalCapture);
  try {
    launchAll();
  } catch (...) {
    // Until the capture ends, this thread could free nothing.
    driver.cuStreamEndCapture.unchecked(stream, graph.receive());
    throw;
  }
  driver.cuStreamEndCapture(stream, graph.receive());
  driver.cuGraphInstantiateWithFlags(executable.receive(), graph, 0);
}

void Graph::enqueue(void *const *buffers, bool isNewShape) {
  auto findBytes = [&](size_t i, DeviceRole role) {
    return plan.buffers[i].role == role ? evaluate(plan.buffers[i].bytes) : 0;
  };
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    if (int64_t bytes = findBytes(i, DeviceRole::Input))
      driver.cuMemcpyAsync(memory[i], toAddress(buffers[i]), bytes, stream);
  isNewShape ? launchAll() : driver.cuGraphLaunch(executable, stream);
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    if (int64_t bytes = findBytes(i, DeviceRole::Output))
      driver.cuMemcpyAsync(toAddress(buffers[i]), memory[i], bytes, stream);
  for (size_t i = 0; i < flags.size(); ++i)
    driver.cuMemcpyAsync(toAddress(&flags[i]), resolve(plan.checks[i].flag), 1,
                         stream);
}

void Graph::run(void *const *buffers, void *) {
  DeviceScope scope;
  // A graph takes long to make, so only shapes that repeat get one.
  bool isNewShape = readSizes(buffers);
  if (!isNewShape)
    capture();
  try {
    enqueue(buffers, isNewShape);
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
  capture();
  for (int i = 0; i < count; ++i)
    driver.cuGraphLaunch(executable, stream);
  driver.cuStreamSynchronize(stream);
}

} // namespace qopt::runtime::cuda
