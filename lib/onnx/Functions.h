// Inlines a model's local functions.

#ifndef QOPT_LIB_ONNX_FUNCTIONS_H
#define QOPT_LIB_ONNX_FUNCTIONS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

#include <onnx/onnx_pb.h>

#include <string>

namespace qopt::onnxio {

/// Names each inlined node and tensor `call/inner_call/name`. Returns, for each
/// such name, the one that libonnx chose. Where `outputs` asks for a tensor by
/// libonnx's name, an Identity node gives it that too. The functions must form
/// no cycle.
llvm::StringMap<std::string>
inlineFunctions(onnx::ModelProto &model, llvm::ArrayRef<std::string> outputs);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_FUNCTIONS_H
