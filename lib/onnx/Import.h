// Reads an ONNX model into the qnn dialect.

#ifndef QOPT_LIB_ONNX_IMPORT_H
#define QOPT_LIB_ONNX_IMPORT_H

#include "lib/data/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace qopt {
namespace onnxio {
struct Graph;

/// The module for a graph that is already read. It is not verified yet.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importGraph(Graph &graph, mlir::MLIRContext *context);
} // namespace onnxio

struct ImportOptions {
  /// Settles open dimensions of the inputs that it names.
  llvm::StringMap<llvm::SmallVector<int64_t>> inputShapes;
  /// In order, for the inputs that each name or glob matches, and for the
  /// dimensions that the model names so. The importer leaves these to its
  /// caller.
  std::vector<std::pair<std::string, ShapeRange>> shapeRanges, dimRanges;
  /// The tensors to take as inputs, beside those that are still needed.
  std::vector<std::string> inputs;
  /// The tensors to return, as `selectOutputs` reads them.
  std::vector<std::string> outputs;
};

/// Returns a verified module with one function, `main`, whose arguments,
/// results and tensors carry their ONNX names. On failure, emits one error and
/// returns null. External data is looked for beside the buffer's identifier.
/// `dropPages` is called as the buffer is read, so that a mapped file need not
/// be in memory beside its contents.
mlir::OwningOpRef<mlir::ModuleOp>
importOnnx(llvm::MemoryBufferRef model, mlir::MLIRContext *context,
           const ImportOptions &options = {},
           llvm::function_ref<void()> dropPages = nullptr);

/// The names of a model's new outputs. `requested` replaces its `own`, unless
/// it is empty or a name has `+` in front. Each must be among its `tensors`.
llvm::Expected<std::vector<std::string>>
selectOutputs(llvm::ArrayRef<std::string> requested,
              llvm::ArrayRef<std::string> own,
              const llvm::StringSet<> &tensors);

/// A Markdown page of the supported operators.
void printOnnxOperators(llvm::raw_ostream &os);

} // namespace qopt

#endif // QOPT_LIB_ONNX_IMPORT_H
