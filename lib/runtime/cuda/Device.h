// The GPUs, through a driver that is opened when it is first needed.

#ifndef QOPT_LIB_RUNTIME_CUDA_DEVICE_H
#define QOPT_LIB_RUNTIME_CUDA_DEVICE_H

#include "lib/runtime/cuda/DriverApi.h"

#include <string>
#include <utility>

namespace qopt::runtime::cuda {

/// Throws a `Failure` unless `status` is success.
void check(Status status, const char *function, const std::string &detail = "");

[[noreturn]] void refuseOldDriver(const char *missingFunction);

/// A function of the driver. Calling it checks its status.
template <typename... Parameters>
struct Function {
  void operator()(Parameters... arguments) const {
    if (!unchecked)
      refuseOldDriver(name);
    check(unchecked(arguments...), name);
  }

  const char *name;
  Status (*unchecked)(Parameters...) = nullptr;
};

struct Driver {
  // NOLINTBEGIN(readability-identifier-naming): the driver's names.
#define QOPT_DECLARE(name, ...) Function<__VA_ARGS__> name{#name};
  QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_DECLARE)
  QOPT_FOR_EACH_NEWER_DRIVER_FUNCTION(QOPT_DECLARE)
#undef QOPT_DECLARE
  // NOLINTEND(readability-identifier-naming)
};

/// Throws if there is no driver.
const Driver &getDriver();

struct Device {
  /// It lives as long as the process. Throws if there is no such GPU.
  static const Device &get(int ordinal);
  /// That of the innermost `DeviceScope`.
  static const Device &getCurrent();

  void requireCapability(int oldest) const;
  bool holds(const void *pointer) const;
  /// The rates that follow from its clocks, per second.
  double findPeakMultiplyAdds() const;
  double findPeakBytes() const;
  int getAttribute(int attribute) const;

  int ordinal = 0, number = 0;
  std::string name;
  /// The compute capability, times ten.
  int capability = 0, multiprocessors = 0;
  /// Such as 12030 for CUDA 12.3.
  int driverVersion = 0;
  Handle context = nullptr;
};

/// Makes a GPU's primary context current for a while. Other libraries use the
/// same one, so their memory is valid in it.
class DeviceScope {
public:
  explicit DeviceScope(const Device &device);
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;
  ~DeviceScope();

private:
  const Device *outer;
};

inline Address toAddress(const void *pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

struct PointerKind {
  /// `kPinnedMemory`, `kDeviceMemory`, or 0 if the driver does not know it.
  unsigned type = 0;
  int ordinal = 0;
};
PointerKind identify(const void *pointer);

/// These ignore a failure, which has no one to go to.
void callQuietly(const Device &device, Status (*function)(Handle),
                 Handle handle) noexcept;
void callQuietly(const Device &device, Status (*function)(Address),
                 Address address) noexcept;

/// Gives something back to the driver when it ends.
template <typename T, Function<T> Driver::*Release>
class Owned {
public:
  Owned() = default;
  Owned(Owned &&other) noexcept
      : device(other.device), value(std::exchange(other.value, T())) {}
  Owned &operator=(Owned &&) = delete;
  ~Owned() { reset(); }

  void reset() {
    if (value)
      callQuietly(*device, (getDriver().*Release).unchecked,
                  std::exchange(value, T()));
  }

  /// Where the driver puts it, on the current device.
  T *receive() {
    device = &Device::getCurrent();
    return &value;
  }
  operator T() const { return value; }

private:
  const Device *device = nullptr;
  T value = T();
};

using DeviceMemory = Owned<Address, &Driver::cuMemFree_v2>;
using Event = Owned<Handle, &Driver::cuEventDestroy_v2>;

/// Replaces `memory`. A failure's message names `purpose`.
void allocate(DeviceMemory &memory, int64_t bytes, const char *purpose);

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_DEVICE_H
