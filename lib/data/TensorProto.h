// The elements of ONNX tensors, for both weights and samples.

#ifndef QOPT_LIB_DATA_TENSORPROTO_H
#define QOPT_LIB_DATA_TENSORPROTO_H

#include "llvm/ADT/bit.h"

#include <onnx/onnx_pb.h>

#include <cstring>

namespace qopt {

static_assert(llvm::endianness::native == llvm::endianness::little,
              "tensors are read in ONNX's byte order");

/// The typed fields hold narrow values in wider ones. Gives them as raw data,
/// where `width` is the size in bytes of the tensor's element type.
inline std::string packTypedData(const onnx::TensorProto &tensor,
                                 size_t width) {
  auto pack = [&](const auto &values) {
    std::string bytes(values.size() * width, 0);
    for (int i = 0; i < values.size(); ++i)
      std::memcpy(&bytes[i * width], &values[i], width);
    return bytes;
  };
  switch (tensor.data_type()) {
  case onnx::TensorProto::FLOAT:
    return pack(tensor.float_data());
  case onnx::TensorProto::DOUBLE:
    return pack(tensor.double_data());
  case onnx::TensorProto::INT64:
    return pack(tensor.int64_data());
  case onnx::TensorProto::UINT32:
  case onnx::TensorProto::UINT64:
    return pack(tensor.uint64_data());
  default:
    return pack(tensor.int32_data());
  }
}

} // namespace qopt

#endif // QOPT_LIB_DATA_TENSORPROTO_H
