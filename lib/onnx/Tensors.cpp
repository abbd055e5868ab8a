#include "lib/onnx/Tensors.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/Nibbles.h"
#include "lib/data/TensorProto.h"
#include "lib/onnx/ExternalData.h"
#include "lib/onnx/Graph.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using onnx::TensorProto;

static_assert(llvm::endianness::native == llvm::endianness::little,
              "tensors are read in ONNX's byte order");

namespace qopt::onnxio {

Type getElementType(int64_t dataType, MLIRContext *context) {
  Builder builder(context);
  switch (dataType) {
  case TensorProto::BFLOAT16:
    return builder.getBF16Type();
  case TensorProto::FLOAT16:
    return builder.getF16Type();
  case TensorProto::FLOAT:
    return builder.getF32Type();
  case TensorProto::DOUBLE:
    return builder.getF64Type();
  case TensorProto::BOOL:
    return builder.getI1Type();
  case TensorProto::INT8:
    return builder.getI8Type();
  case TensorProto::INT16:
    return builder.getI16Type();
  case TensorProto::INT32:
    return builder.getI32Type();
  case TensorProto::INT64:
    return builder.getI64Type();
  case TensorProto::UINT8:
    return builder.getIntegerType(8, /*isSigned=*/false);
  case TensorProto::UINT16:
    return builder.getIntegerType(16, /*isSigned=*/false);
  case TensorProto::UINT32:
    return builder.getIntegerType(32, /*isSigned=*/false);
  case TensorProto::UINT64:
    return builder.getIntegerType(64, /*isSigned=*/false);
  default:
    return nullptr;
  }
}

int64_t getDataType(Type type) {
  int64_t dataType = TensorProto::DataType_MAX;
  while (dataType > 0 && getElementType(dataType, type.getContext()) != type)
    --dataType;
  return dataType;
}

Type getNibbleHolder(int64_t dataType, MLIRContext *context) {
  if (dataType == TensorProto::INT4)
    return getElementType(TensorProto::INT8, context);
  if (dataType == TensorProto::UINT4)
    return getElementType(TensorProto::UINT8, context);
  return nullptr;
}

std::string getDataTypeName(int64_t dataType) {
  if (!llvm::isInt<32>(dataType) || !TensorProto::DataType_IsValid(dataType))
    return std::to_string(dataType);
  return StringRef(TensorProto::DataType_Name(dataType)).lower();
}

static ModelError invalid(const TensorProto &tensor, const Twine &cause) {
  return ModelError(Twine("tensor '") + tensor.name() + "' " + cause);
}

static std::unique_ptr<llvm::MemoryBuffer>
readExternalData(const TensorProto &tensor, StringRef modelPath,
                 uint64_t size) {
  StringRef location;
  uint64_t offset = 0, length = size;
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    StringRef key = entry.key(), value = entry.value();
    if (key == "location")
      location = value;
    else if ((key == "offset" && value.getAsInteger(10, offset)) ||
             (key == "length" && value.getAsInteger(10, length)))
      throw invalid(tensor, "has the invalid " + key + " '" + value + "'");
  }
  auto unreadable = [&](const Twine &cause) {
    return invalid(tensor,
                   "has its data in '" + location + "', which " + cause);
  };

  std::string path;
  if (llvm::Error error = findExternalData(modelPath, location).moveInto(path))
    throw unreadable(toString(std::move(error)));
  llvm::sys::fs::file_status status;
  if (std::error_code error = llvm::sys::fs::status(path, status))
    throw unreadable("cannot be read: " + error.message());
  if (offset > status.getSize() || length > status.getSize() - offset)
    throw unreadable("is too short for " + Twine(length) + " bytes at offset " +
                     Twine(offset));
  auto buffer = llvm::MemoryBuffer::getFileSlice(path, length, offset);
  if (!buffer)
    throw unreadable("cannot be read: " + buffer.getError().message());
  return std::move(*buffer);
}

template <typename Stored, typename Convert>
static ElementsAttr convertToF32(RankedTensorType type, StringRef bytes,
                                 Convert convert) {
  AsmResourceBlob blob = qnn::allocateBlob(type);
  auto *values = reinterpret_cast<float *>(blob.getMutableData().data());
  for (size_t i = 0; i < bytes.size() / sizeof(Stored); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes.data() + i * sizeof(Stored), sizeof(Stored));
    values[i] = convert(stored);
  }
  return qnn::makeElements(type, std::move(blob));
}

static float widenFloat16(uint16_t bits) {
  // APFloat is too slow to call for each weight.
  static const auto table =
      llvm::map_to_vector(llvm::seq(1 << 16), [](int half) {
        return APFloat(APFloat::IEEEhalf(), APInt(16, half)).convertToFloat();
      });
  return table[bits];
}

static float widenBFloat16(uint16_t bits) {
  return llvm::bit_cast<float>(uint32_t{bits} << 16);
}

static float saturateToF32(double value, bool keepsNonZero) {
  if (!std::isfinite(value) || value == 0)
    return static_cast<float>(value);
  double magnitude = std::clamp<double>(
      std::abs(value), keepsNonZero ? FLT_TRUE_MIN : 0, FLT_MAX);
  return static_cast<float>(std::copysign(magnitude, value));
}

/// Nothing for a type that the importer does not support.
static std::optional<size_t> getStoredBits(int dataType) {
  switch (dataType) {
  case TensorProto::INT4:
  case TensorProto::UINT4:
    return 4;
  case TensorProto::BOOL:
  case TensorProto::INT8:
  case TensorProto::UINT8:
    return 8;
  case TensorProto::BFLOAT16:
  case TensorProto::FLOAT16:
  case TensorProto::INT16:
  case TensorProto::UINT16:
    return 16;
  case TensorProto::FLOAT:
  case TensorProto::INT32:
  case TensorProto::UINT32:
    return 32;
  case TensorProto::DOUBLE:
  case TensorProto::INT64:
  case TensorProto::UINT64:
    return 64;
  default:
    return std::nullopt;
  }
}

/// The tensor's bytes as `raw_data` would hold them.
static std::unique_ptr<llvm::MemoryBuffer>
readRawData(const TensorProto &tensor, StringRef modelPath) {
  std::optional<size_t> bits = getStoredBits(tensor.data_type());
  if (!bits)
    throw invalid(tensor, "has the unsupported type " +
                              getDataTypeName(tensor.data_type()));
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    throw invalid(tensor, "has a negative dimension");
  if (std::string excess = qnn::describeExcess(shape); !excess.empty())
    throw invalid(tensor, "has " + excess);
  size_t size = llvm::divideCeil(*bits * ShapedType::getNumElements(shape), 8);

  std::unique_ptr<llvm::MemoryBuffer> data;
  if (tensor.data_location() == TensorProto::EXTERNAL)
    data = readExternalData(tensor, modelPath, size);
  else if (tensor.raw_data().empty())
    data = llvm::MemoryBuffer::getMemBufferCopy(
        packTypedData(tensor, llvm::divideCeil(*bits, 8)));
  else
    data = llvm::MemoryBuffer::getMemBuffer(tensor.raw_data());
  if (data->getBufferSize() != size)
    throw invalid(tensor, "has " + Twine(data->getBufferSize()) +
                              " bytes of data, expected " + Twine(size));
  return data;
}

uint64_t hashTensorData(const TensorProto &tensor, StringRef modelPath) {
  return llvm::xxh3_64bits(readRawData(tensor, modelPath)->getBuffer());
}

ElementsAttr readTensor(const TensorProto &tensor, StringRef modelPath,
                        MLIRContext *context, Narrowing narrowing) {
  std::unique_ptr<llvm::MemoryBuffer> data = readRawData(tensor, modelPath);
  StringRef bytes = data->getBuffer();
  Type holder = getNibbleHolder(tensor.data_type(), context);
  Type stored = holder ? holder : getElementType(tensor.data_type(), context);
  auto type = RankedTensorType::get(
      llvm::to_vector(tensor.dims()),
      isa<FloatType>(stored) ? Float32Type::get(context) : stored);
  if (holder) {
    AsmResourceBlob blob = qnn::allocateBlob(type);
    qnn::unpackNibbles(bytes, !holder.isUnsignedInteger(),
                       blob.getMutableData());
    return qnn::makeElements(type, std::move(blob));
  }
  if (stored.isF16())
    return convertToF32<uint16_t>(type, bytes, widenFloat16);
  if (stored.isBF16())
    return convertToF32<uint16_t>(type, bytes, widenBFloat16);
  if (stored.isF64())
    return convertToF32<double>(type, bytes, [&](double value) {
      return narrowing == Narrowing::Saturates
                 ? saturateToF32(value, type.getNumElements() == 1)
                 : static_cast<float>(value);
    });
  return qnn::makeElements(type, ArrayRef(bytes.data(), bytes.size()));
}

} // namespace qopt::onnxio
