// Arrays in a GPU's memory, which pass to and from other libraries by DLPack.

#ifndef QOPT_PYTHON_NATIVE_DEVICEARRAYS_H
#define QOPT_PYTHON_NATIVE_DEVICEARRAYS_H

#include "lib/execution/Executable.h"
#include "python/native/Call.h"

namespace qopt::python {

using DeviceInput = nb::ndarray<nb::ro, nb::device::cuda>;

struct DeviceBuffer {
  ElementType type;
  Shape shape;
  int device;
  runtime::cuda::DeviceMemory memory;
};

/// Runs on CUDA's default stream, and waits for the outputs.
std::vector<std::unique_ptr<DeviceBuffer>>
runOnDevice(Executable &executable, const Executable::Plan &plan,
            const std::vector<DeviceInput> &inputs);

void bindDeviceArrays(nb::module_ &module);

} // namespace qopt::python

#endif // QOPT_PYTHON_NATIVE_DEVICEARRAYS_H
