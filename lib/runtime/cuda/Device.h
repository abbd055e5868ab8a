// The first GPU, through a driver that is opened when it is first needed.

#ifndef QOPT_LIB_RUNTIME_CUDA_DEVICE_H
#define QOPT_LIB_RUNTIME_CUDA_DEVICE_H

#include "lib/runtime/cuda/DriverApi.h"

#include <string>
#include <utility>

namespace qopt::runtime::cuda {

/// Throws a `Failure` unless `status` is success.
void check(Status status, const char *function, const std::string &detail = "");

/// A function of the driver. Calling it checks its status.
template <typename... Parameters>
struct Function {
  void operator()(Parameters... arguments) const {
    check(unchecked(arguments...), name);
  }

  const char *name;
  Status (*unchecked)(Parameters...) = nullptr;
};

struct Driver {
  // NOLINTBEGIN(readability-identifier-naming): the driver's names.
#define QOPT_DECLARE(name, ...) Function<__VA_ARGS__> name{#name};
  QOPT_FOR_EACH_DRIVER_FUNCTION(QOPT_DECLARE)
#undef QOPT_DECLARE
  // NOLINTEND(readability-identifier-naming)
};

/// These throw if there is no driver, or no GPU.
const Driver &getDriver();
/// The GPU's compute capability, times ten. Throws if it is below `oldest`.
int requireCapability(int oldest);
std::string getDeviceName();

/// Makes the GPU's primary context current for a while. Other libraries use the
/// same one, so their memory is valid in it.
class DeviceScope {
public:
  DeviceScope();
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;
  ~DeviceScope();
};

/// Calls `release` in the primary context. A failure has no one to go to.
void releaseQuietly(Status (*release)(Handle), Handle handle) noexcept;
void releaseQuietly(Status (*release)(Address), Address address) noexcept;

/// Gives something back to the driver when it ends.
template <typename T, Function<T> Driver::*Release>
class Owned {
public:
  Owned() = default;
  Owned(Owned &&other) noexcept : value(std::exchange(other.value, T())) {}
  Owned &operator=(Owned &&) = delete;
  ~Owned() { reset(); }

  void reset() {
    if (value)
      releaseQuietly((getDriver().*Release).unchecked,
                     std::exchange(value, T()));
  }

  /// Where the driver puts it.
  T *receive() { return &value; }
  operator T() const { return value; }

private:
  T value = T();
};

} // namespace qopt::runtime::cuda

#endif // QOPT_LIB_RUNTIME_CUDA_DEVICE_H
