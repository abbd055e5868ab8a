// Cuts a graph at its front and its back. These throw a `ModelError`.

#ifndef QOPT_LIB_ONNX_CUTS_H
#define QOPT_LIB_ONNX_CUTS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringSet.h"

#include <onnx/onnx_pb.h>

namespace qopt::onnxio {

/// A tensor whose type ONNX cannot infer is taken for float.
void addInputs(onnx::ModelProto &model, llvm::ArrayRef<std::string> requested);
void replaceOutputs(onnx::GraphProto &graph,
                    llvm::ArrayRef<std::string> requested);

/// Returns the tensors that the outputs depend on.
llvm::StringSet<> removeDeadNodes(onnx::GraphProto &graph);

/// The error lists all such operators, and the cuts that would leave them out.
void rejectUnsupported(onnx::GraphProto &graph,
                       llvm::function_ref<bool(llvm::StringRef)> isSupported);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_CUTS_H
