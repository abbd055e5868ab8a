// A model as Python holds it.

#ifndef QOPT_PYTHON_NATIVE_MODEL_H
#define QOPT_PYTHON_NATIVE_MODEL_H

#include "python/native/Call.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qopt::python {

class Model;

/// The bytes are a serialized ModelProto.
using Source = std::variant<nb::bytes, std::filesystem::path, const Model *>;
/// Needs no GIL. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> openSource(const Source &source,
                                             mlir::MLIRContext *context,
                                             const Settings &settings);
/// The absolute path of the file that `source` is or comes from, if any.
std::string getSourcePath(const Source &source);

/// It keeps bytecode, and each use parses that in a context of its own. So no
/// use changes the model, and threads can share it.
class Model {
public:
  explicit Model(mlir::ModuleOp module);

  /// Its weights are not copied, so this model must outlive the context. Null
  /// after an error.
  mlir::OwningOpRef<mlir::ModuleOp> open(mlir::MLIRContext *context) const;
  /// Gives back the memory of the weights until they are read again.
  void dropPages() const { bytecode->dontNeedIfMmap(); }

  std::vector<TensorSpec> inputs, outputs;
  /// Saving spares this file and its external data.
  std::string sourcePath;

private:
  std::unique_ptr<llvm::MemoryBuffer> bytecode;
};

} // namespace qopt::python

#endif // QOPT_PYTHON_NATIVE_MODEL_H
