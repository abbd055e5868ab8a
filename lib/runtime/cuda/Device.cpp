#include "lib/runtime/cuda/Device.h"

#include "lib/runtime/Failure.h"

#include <dlfcn.h>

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
    if (!function.unchecked)
      throw Failure(QOPT_ERROR_INCOMPATIBLE,
                    std::string("NVIDIA's driver is too old: it lacks ") +
                        function.name);
  };
#define QOPT_FIND(name, ...) find(driver.name);
  QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_FIND)
#undef QOPT_FIND
  return driver;
}

struct Device {
  Device() {
    const Driver &driver = getDriver();
    driver.cuInit(0);
    int number = 0, major = 0, minor = 0;
    driver.cuDeviceGet(&number, 0);
    driver.cuDeviceGetName(name, sizeof(name), number);
    driver.cuDeviceGetAttribute(&major, kCapabilityMajor, number);
    driver.cuDeviceGetAttribute(&minor, kCapabilityMinor, number);
    capability = 10 * major + minor;
    driver.cuDevicePrimaryCtxRetain(&context, number);
  }

  char name[256] = {};
  int capability;
  Handle context = nullptr;
};

const Device &getDevice() {
  static const Device kDevice;
  return kDevice;
}

template <typename T>
void releaseInContext(Status (*release)(T), T value) noexcept {
  try {
    DeviceScope scope;
    release(value);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The context is lost, and what it held with it.
  }
}

} // namespace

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

int requireCapability(int oldest) {
  const Device &device = getDevice();
  if (device.capability < oldest)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "the model needs a GPU of sm_" + std::to_string(oldest) +
                      " or later, but '" + device.name + "' is sm_" +
                      std::to_string(device.capability));
  return device.capability;
}

std::string getDeviceName() { return getDevice().name; }

DeviceScope::DeviceScope() {
  getDriver().cuCtxPushCurrent_v2(getDevice().context);
}

DeviceScope::~DeviceScope() {
  Handle popped = nullptr;
  getDriver().cuCtxPopCurrent_v2.unchecked(&popped);
}

void releaseQuietly(Status (*release)(Handle), Handle handle) noexcept {
  releaseInContext(release, handle);
}

void releaseQuietly(Status (*release)(Address), Address address) noexcept {
  releaseInContext(release, address);
}

} // namespace qopt::runtime::cuda
