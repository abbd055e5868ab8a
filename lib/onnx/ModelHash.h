// Identifies an ONNX model, however its file was saved.

#ifndef QOPT_LIB_ONNX_MODELHASH_H
#define QOPT_LIB_ONNX_MODELHASH_H

#include "llvm/ADT/StringRef.h"

#include <onnx/onnx_pb.h>

namespace qopt::onnxio {

/// Covers what decides the values of the model's tensors: its nodes, functions,
/// opsets and weights. Descriptions, declared shapes, the choice of outputs and
/// the form in which data is stored are left out. External data lies beside
/// `modelPath`.
std::string hashModel(const onnx::ModelProto &model, llvm::StringRef modelPath);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_MODELHASH_H
