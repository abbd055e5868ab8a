#include "lib/runtime/cuda/Device.h"

#include "lib/runtime/Abi.h"
#include "lib/runtime/Failure.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

namespace qopt::runtime::cuda {
namespace {

/// It is never unloaded.
Driver openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  std::string("a GPU model needs NVIDIA's driver: ") +
                      dlerror());
  Driver driver;
  auto find = [&](auto &function) {
    function.unchecked = reinterpret_cast<decltype(function.unchecked)>(
        dlsym(library, function.name));
    return function.unchecked != nullptr;
  };
#define QOPT_FIND(name, ...) find(driver.name);
#define QOPT_REQUIRE(name, ...)                                                \
  if (!find(driver.name))                                                      \
    refuseOldDriver(#name);
  QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_REQUIRE)
  QOPT_FOR_EACH_NEWER_DRIVER_FUNCTION(QOPT_FIND)
#undef QOPT_REQUIRE
#undef QOPT_FIND
  return driver;
}

Device openDevice(int ordinal) {
  const Driver &driver = getDriver();
  driver.cuInit(0);
  Device device;
  device.ordinal = ordinal;
  Status status = driver.cuDeviceGet.unchecked(&device.number, ordinal);
  if (status == kInvalidDevice)
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "there is no GPU number " + std::to_string(ordinal));
  check(status, driver.cuDeviceGet.name);
  char name[256] = {};
  driver.cuDeviceGetName(name, sizeof(name), device.number);
  device.name = name;
  device.capability = 10 * device.getAttribute(kCapabilityMajor) +
                      device.getAttribute(kCapabilityMinor);
  device.multiprocessors = device.getAttribute(kMultiprocessors);
  driver.cuDriverGetVersion(&device.driverVersion);
  driver.cuDevicePrimaryCtxRetain(&device.context, device.number);
  return device;
}

thread_local const Device *currentDevice = nullptr;

template <typename T>
void callInContext(const Device &device, Status (*function)(T),
                   T value) noexcept {
  try {
    DeviceScope scope(device);
    function(value);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The context is lost, and what it held with it.
  }
}

} // namespace

void refuseOldDriver(const char *missingFunction) {
  throw Failure(QOPT_ERROR_INCOMPATIBLE,
                std::string("NVIDIA's driver is too old: it lacks ") +
                    missingFunction);
}

const Driver &getDriver() {
  static const Driver kDriver = openDriver();
  return kDriver;
}

void check(Status status, const char *function, const std::string &detail) {
  if (status == kSuccess)
    return;
  const char *meaning = nullptr;
  if (getDriver().cuGetErrorString.unchecked(status, &meaning) != kSuccess)
    meaning = "unknown error";
  std::string call = std::string(function) + " gave error " +
                     std::to_string(status) + ", " + meaning + detail;
  switch (status) {
  case kOutOfMemory:
    throw Failure(QOPT_ERROR_MEMORY, "the GPU has too little memory: " + call);
  case kNoDevice:
    throw Failure(QOPT_ERROR_INCOMPATIBLE, "there is no NVIDIA GPU: " + call);
  case kStubLibrary:
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "a GPU model needs NVIDIA's driver, but libcuda.so.1 is the "
                  "toolkit's stub: " +
                      call);
  case kInsufficientDriver:
  case kDriverMismatch:
  case kCompatUnsupported:
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "libcuda.so.1 does not match the kernel's driver: " + call);
  case kUnsupportedPtxVersion:
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "NVIDIA's driver is too old for this --gpu-arch: " + call);
  default:
    throw Failure(QOPT_ERROR_RUN, "the GPU's driver failed: " + call);
  }
}

const Device &Device::get(int ordinal) {
  static std::mutex mutex;
  // Never destroyed, as a model may be freed while the process exits.
  static auto &opened = *new std::map<int, Device>;
  std::lock_guard lock(mutex);
  if (!opened.count(ordinal))
    opened.emplace(ordinal, openDevice(ordinal));
  return opened.at(ordinal);
}

const Device &Device::getCurrent() { return *currentDevice; }

int Device::getAttribute(int attribute) const {
  int value = 0;
  getDriver().cuDeviceGetAttribute(&value, attribute, number);
  return value;
}

void Device::requireCapability(int oldest) const {
  if (capability < oldest)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "the model needs a GPU of sm_" + std::to_string(oldest) +
                      " or later, but '" + name + "' is sm_" +
                      std::to_string(capability));
}

bool Device::holds(const void *pointer) const {
  PointerKind kind = identify(pointer);
  return kind.type == kDeviceMemory && kind.ordinal == ordinal;
}

double Device::findPeakMultiplyAdds() const {
  // Dense int8, for each multiprocessor and cycle, from NVIDIA's data sheets.
  int perCycle = capability == 80 || capability == 87 ? 2048
                 : capability == 90                   ? 4096
                 : capability / 10 == 10              ? 8192
                                                      : 1024;
  return 1e3 * getAttribute(kClockKhz) * multiprocessors * perCycle;
}

double Device::findPeakBytes() const {
  // Both edges of the clock carry data.
  return 2e3 * getAttribute(kMemoryClockKhz) * getAttribute(kMemoryBusBits) / 8;
}

DeviceScope::DeviceScope(const Device &device) : outer(currentDevice) {
  getDriver().cuCtxPushCurrent_v2(device.context);
  currentDevice = &device;
}

DeviceScope::~DeviceScope() {
  Handle popped = nullptr;
  getDriver().cuCtxPopCurrent_v2.unchecked(&popped);
  currentDevice = outer;
}

PointerKind identify(const void *pointer) {
  PointerKind kind;
  int attributes[] = {kMemoryType, kDeviceOrdinal};
  void *values[] = {&kind.type, &kind.ordinal};
  getDriver().cuPointerGetAttributes(std::size(attributes), attributes, values,
                                     toAddress(pointer));
  return kind;
}

void callQuietly(const Device &device, Status (*function)(Handle),
                 Handle handle) noexcept {
  callInContext(device, function, handle);
}

void callQuietly(const Device &device, Status (*function)(Address),
                 Address address) noexcept {
  callInContext(device, function, address);
}

void allocate(DeviceMemory &memory, int64_t bytes, const char *purpose) {
  memory.reset();
  const auto &function = getDriver().cuMemAlloc_v2;
  // A kernel may read the first vector of an empty tensor, and discard it.
  size_t taken = bytes > 0 ? bytes : kAlignment;
  check(function.unchecked(memory.receive(), taken), function.name,
        ", for " + std::to_string(taken) + " bytes of " + purpose);
}

} // namespace qopt::runtime::cuda
