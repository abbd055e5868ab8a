#include "lib/runtime/cuda/Graph.h"

#include "lib/runtime/Failure.h"

#include <algorithm>
#include <cstring>

namespace qopt::runtime::cuda {

/// How much of the list of sizes `plan` refers to.
static size_t countSizes(const Plan &plan) {
  int64_t count = 0;
  for (const Plan::Buffer &buffer : plan.buffers)
    count = std::max(count, -buffer.bytes);
  for (const Plan::Check &check : plan.checks)
    count = std::max(count, -check.flag.offset);
  for (const Launch &launch : plan.launches)
    count = std::max(count, countSizes(launch));
  return count;
}

static size_t countPorts(const Plan &plan) {
  return std::count_if(plan.buffers.begin(), plan.buffers.end(),
                       [](const Plan::Buffer &buffer) {
                         return buffer.role < DeviceRole::Arena;
                       });
}

Graph::Graph(Plan givenPlan, const char *ptx, int capability,
             const Device &device, std::shared_ptr<Residents> &shared)
    : driver(getDriver()), device(device), plan(std::move(givenPlan)),
      numPorts(countPorts(plan)), memory(numPorts + 1),
      capacities(memory.size()), stagings(numPorts), flags(plan.checks.size()) {
  device.requireCapability(capability);
  if (device.capability != capability && std::strstr(ptx, ".target sm_90a"))
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "code for sm_90a runs only on sm_90, but '" + device.name +
                      "' is sm_" + std::to_string(device.capability));
  DeviceScope scope(device);
  driver.cuStreamCreate(stream.receive(), kNonBlockingStream);
  if (!shared)
    shared = load(ptx);
  residents = shared;
  bindings.buffers.assign(residents->constants.begin(),
                          residents->constants.end());
  bindings.sizes.resize(countSizes(plan));
  if (!bindings.sizes.empty())
    return;
  for (size_t i = 0; i < memory.size(); ++i)
    bindOwnMemory(i);
  recents.push_back({bindings, {}});
  capture(recents.front().executable, [&] { launchAll(stream); });
}

Graph::~Graph() {
  if (lastEnd)
    callQuietly(device, driver.cuEventSynchronize.unchecked, lastEnd);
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

  for (const Launch &launch : plan.launches) {
    Handle &function = loaded->functions.emplace_back();
    driver.cuModuleGetFunction(&function, loaded->module, launch.kernel);
    driver.cuFuncSetAttribute(function, kMaxDynamicSharedBytes,
                              static_cast<int>(launch.sharedBytes));
  }
  for (const Plan::Buffer &buffer : plan.buffers) {
    bool isConstant = buffer.role == DeviceRole::Constant;
    loaded->constants.emplace_back();
    if (isConstant)
      allocate(loaded->constants.back(), buffer.bytes, "weights");
    if (isConstant && buffer.bytes > 0)
      driver.cuMemcpyAsync(loaded->constants.back(), toAddress(buffer.constant),
                           buffer.bytes, stream);
  }
  driver.cuStreamSynchronize(stream);
  return loaded;
}

void Graph::readSizes(const void *const *buffers) {
  if (!bindings.sizes.empty())
    std::copy_n(static_cast<const int64_t *>(buffers[numPorts]),
                bindings.sizes.size(), bindings.sizes.begin());
}

void Graph::bindOwnMemory(size_t buffer) {
  constexpr const char *kPurposes[] = {"an input", "an output",
                                       "intermediate tensors"};
  if (int64_t bytes = countBytes(buffer);
      !memory[buffer] || bytes > capacities[buffer]) {
    if (lastEnd)
      driver.cuEventSynchronize(lastEnd);
    bytes = std::max(bytes, std::exchange(capacities[buffer], 0) * 5 / 4);
    allocate(memory[buffer], bytes,
             kPurposes[static_cast<size_t>(plan.buffers[buffer].role)]);
    capacities[buffer] = bytes;
  }
  bindings.buffers[buffer] = memory[buffer];
}

void Graph::capture(Executable &executable, const std::function<void()> &work) {
  Owned<Handle, &Driver::cuGraphDestroy> graph;
  driver.cuStreamBeginCapture_v2(stream, kThreadLocalCapture);
  try {
    work();
  } catch (...) {
    // Until the capture ends, this thread could free nothing.
    driver.cuStreamEndCapture.unchecked(stream, graph.receive());
    throw;
  }
  driver.cuStreamEndCapture(stream, graph.receive());
  driver.cuGraphInstantiateWithFlags(executable.receive(), graph, 0);
}

void Graph::launchAll(Handle target) {
  bool hasStarted = false;
  for (size_t i = 0; i < plan.launches.size(); ++i)
    hasStarted |= start(plan.launches[i], residents->functions[i], bindings,
                        target, hasStarted);
}

/// A graph takes long to make, so only shapes and addresses that repeat get
/// one.
void Graph::compute(Handle target) {
  constexpr size_t kKept = 8;
  auto found =
      std::find_if(recents.begin(), recents.end(), [&](const Recent &recent) {
        return recent.bindings == bindings;
      });
  if (found == recents.end()) {
    if (recents.size() == kKept)
      recents.pop_back();
    recents.push_front({bindings, {}});
    return launchAll(target);
  }
  recents.splice(recents.begin(), recents, found);
  if (!found->executable)
    capture(found->executable, [&] { launchAll(stream); });
  driver.cuGraphLaunch(found->executable, target);
}

void Graph::startChecks(Handle target) {
  for (size_t i = 0; i < flags.size(); ++i)
    driver.cuMemcpyAsync(toAddress(&flags[i]),
                         bindings.resolve(plan.checks[i].flag), 1, target);
}

void Graph::reportChecks() const {
  for (size_t i = 0; i < flags.size(); ++i)
    if ((flags[i] & 1) == 0)
      throw Failure(QOPT_ERROR_RUN, plan.checks[i].message);
}

void Graph::follow(Handle target) {
  if (lastEnd)
    driver.cuStreamWaitEvent(target, lastEnd, 0);
}

void Graph::run(void *const *buffers, void *) {
  DeviceScope scope(device);
  readSizes(buffers);
  for (size_t i = 0; i < memory.size(); ++i)
    bindOwnMemory(i);
  auto forEach = [&](DeviceRole role, auto visit) {
    for (size_t i = 0; i < numPorts; ++i)
      if (plan.buffers[i].role == role && countBytes(i) > 0)
        visit(i);
  };
  try {
    follow(stream);
    forEach(DeviceRole::Input, [&](size_t i) {
      stagings[i].upload(memory[i], buffers[i], countBytes(i), stream);
    });
    compute(stream);
    forEach(DeviceRole::Output, [&](size_t i) {
      stagings[i].startDownload(buffers[i], memory[i], countBytes(i), stream);
    });
    startChecks(stream);
  } catch (...) {
    // The caller may free its buffers next.
    driver.cuStreamSynchronize.unchecked(stream);
    throw;
  }
  driver.cuStreamSynchronize(stream);
  forEach(DeviceRole::Output, [&](size_t i) { stagings[i].finishDownload(); });
  reportChecks();
}

void Graph::runOnStream(const void *const *buffers, Handle callersStream) {
  // Kernels move this many bytes at once.
  constexpr Address kVectorBytes = 16;
  DeviceScope scope(device);
  readSizes(buffers);
  bindOwnMemory(numPorts);
  for (size_t i = 0; i < numPorts; ++i) {
    bindings.buffers[i] = toAddress(buffers[i]);
    if (countBytes(i) == 0 || bindings.buffers[i] % kVectorBytes != 0)
      bindOwnMemory(i);
  }
  auto copyUnaligned = [&](DeviceRole role) {
    for (size_t i = 0; i < numPorts; ++i) {
      Address to = bindings.buffers[i], from = toAddress(buffers[i]);
      if (role == DeviceRole::Output)
        std::swap(to, from);
      if (plan.buffers[i].role == role && to != from && countBytes(i) > 0)
        driver.cuMemcpyAsync(to, from, countBytes(i), callersStream);
    }
  };
  follow(callersStream);
  if (!lastEnd)
    driver.cuEventCreate(lastEnd.receive(), kUntimedEvent);
  try {
    copyUnaligned(DeviceRole::Input);
    compute(callersStream);
    copyUnaligned(DeviceRole::Output);
    startChecks(callersStream);
    driver.cuEventRecord(lastEnd, callersStream);
  } catch (...) {
    driver.cuStreamSynchronize.unchecked(callersStream);
    throw;
  }
  if (!flags.empty())
    driver.cuEventSynchronize(lastEnd);
  reportChecks();
}

double Graph::time(int count, const std::function<void()> &work) {
  follow(stream);
  Event begin, end;
  driver.cuEventCreate(begin.receive(), 0);
  driver.cuEventCreate(end.receive(), 0);
  // The first round warms up, and keeps the GPU busy while the second starts.
  for (const Event *event : {&begin, &end}) {
    work();
    driver.cuEventRecord(*event, stream);
  }
  driver.cuEventSynchronize(end);
  float milliseconds = 0;
  driver.cuEventElapsedTime(&milliseconds, begin, end);
  return milliseconds / 1e3 / count;
}

double Graph::replay(int count) {
  DeviceScope scope(device);
  return time(count, [&] {
    for (int i = 0; i < count; ++i)
      compute(stream);
  });
}

std::vector<LaunchTime> Graph::timeLaunches(int count) {
  DeviceScope scope(device);
  double peakRate = device.findPeakMultiplyAdds(),
         peakBytes = device.findPeakBytes();
  std::vector<LaunchTime> times;
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    const Launch &launch = plan.launches[i];
    Executable repeated;
    capture(repeated, [&] {
      for (int done = 0; done < count; ++done)
        start(launch, residents->functions[i], bindings, stream, done > 0);
    });
    double seconds =
        time(count, [&] { driver.cuGraphLaunch(repeated, stream); });
    times.push_back(
        {&launch, seconds,
         static_cast<double>(launch.details.multiplyAdds) / peakRate / seconds,
         static_cast<double>(launch.details.bytes) / peakBytes / seconds});
  }
  return times;
}

} // namespace qopt::runtime::cuda
