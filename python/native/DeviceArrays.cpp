#include "python/native/DeviceArrays.h"

namespace qopt::python {
namespace {
namespace cuda = runtime::cuda;

nb::dlpack::dtype toDlpack(ElementType type) {
  using Code = nb::dlpack::dtype_code;
  NumberFormat format = NumberFormat::get(type);
  Code code = format.kind == NumberFormat::Bool       ? Code::Bool
              : format.kind == NumberFormat::Signed   ? Code::Int
              : format.kind == NumberFormat::Unsigned ? Code::UInt
                                                      : Code::Float;
  return {static_cast<uint8_t>(code),
          static_cast<uint8_t>(8 * format.byteWidth), 1};
}

void checkDeviceInput(const TensorSpec &spec, const DeviceInput &input,
                      int device) {
  auto refuse = [&](const std::string &cause) {
    throw Error("input '" + spec.name + "' " + cause);
  };
  if (input.device_id() != device)
    refuse("is on GPU " + std::to_string(input.device_id()) +
           ", but the model is on GPU " + std::to_string(device));
  if (input.dtype() != toDlpack(spec.type))
    refuse("must be " + getName(spec.type).str() +
           ", as data on a GPU is not converted");
  int64_t stride = 1;
  for (size_t axis = input.ndim(); axis-- > 0 && input.size() > 0;
       stride *= input.shape_ptr()[axis])
    if (input.shape(axis) > 1 && input.stride(axis) != stride)
      refuse("must be contiguous, as data on a GPU is not copied");
}

void *toPointer(const DeviceBuffer &buffer) {
  return reinterpret_cast<void *>(
      cuda::Address(buffer.memory)); // NOLINT(*-int-to-ptr)
}

/// The capsule keeps `self` alive.
nb::ndarray<> exportBuffer(nb::handle_t<DeviceBuffer> self) {
  const auto &buffer = nb::cast<const DeviceBuffer &>(self);
  std::vector<size_t> shape(buffer.shape.begin(), buffer.shape.end());
  return {toPointer(buffer),
          shape.size(),
          shape.data(),
          self,
          nullptr,
          toDlpack(buffer.type),
          nb::device::cuda::value,
          buffer.device};
}

/// The runtime's failures become `qopt.Error`.
void callOnDevice(int ordinal,
                  llvm::function_ref<void(const cuda::Driver &)> body) {
  try {
    cuda::DeviceScope scope(cuda::Device::get(ordinal));
    body(cuda::getDriver());
  } catch (const std::runtime_error &error) {
    throw Error(error.what());
  }
}

void copyToHost(const DeviceBuffer &self,
                const nb::ndarray<nb::c_contig, nb::device::cpu> &target) {
  ReleasedGil released;
  callOnDevice(self.device, [&](const cuda::Driver &driver) {
    driver.cuMemcpyAsync(cuda::toAddress(target.data()), self.memory,
                         target.nbytes(), nullptr);
    driver.cuStreamSynchronize(nullptr);
  });
}

} // namespace

std::vector<std::unique_ptr<DeviceBuffer>>
runOnDevice(Executable &executable, const Executable::Plan &plan,
            const std::vector<DeviceInput> &inputs) {
  int device = executable.getDevice()->ordinal;
  llvm::SmallVector<const void *> buffers;
  for (auto [spec, input] :
       llvm::zip_equal(executable.getInputSpecs(), inputs)) {
    checkDeviceInput(spec, input, device);
    buffers.push_back(input.data());
  }
  ReleasedGil released;
  std::vector<std::unique_ptr<DeviceBuffer>> outputs;
  callOnDevice(device, [&](const cuda::Driver &driver) {
    for (auto [spec, shape] :
         llvm::zip_equal(executable.getOutputSpecs(), plan.outputShapes)) {
      outputs.push_back(std::make_unique<DeviceBuffer>(
          DeviceBuffer{spec.type, shape, device, {}}));
      cuda::allocate(outputs.back()->memory,
                     countElements(shape) *
                         static_cast<int64_t>(getByteWidth(spec.type)),
                     "an output");
      buffers.push_back(toPointer(*outputs.back()));
    }
    raise(executable.runOnStream(buffers, plan, /*stream=*/nullptr));
    driver.cuStreamSynchronize(nullptr);
  });
  return outputs;
}

void bindDeviceArrays(nb::module_ &module) {
  nb::class_<DeviceBuffer>(module, "DeviceBuffer")
      .def_ro("device", &DeviceBuffer::device)
      .def("export", exportBuffer, nb::rv_policy::reference)
      .def("copy_to", copyToHost);
}

} // namespace qopt::python
