// Lowers a model for a library: in one piece, or stage by stage.

#ifndef QOPT_LIB_AOT_LOWEREDLIBRARY_H
#define QOPT_LIB_AOT_LOWEREDLIBRARY_H

#include "lib/execution/Lowered.h"

namespace qopt {

struct LoweredLibrary {
  mlir::MLIRContext *context = nullptr;
  std::vector<ShapeRange> ranges;
  std::vector<TensorSpec> inputs, outputs;
  /// The whole model, or else the stages of `script`.
  std::vector<Lowered> parts;
  std::vector<int64_t> script;
  size_t numSlots = 0;
};

/// `ranges` has no open end.
mlir::FailureOr<LoweredLibrary> lowerLibrary(mlir::ModuleOp model,
                                             std::vector<ShapeRange> ranges,
                                             Machine machine,
                                             const Processor &processor);

/// `processor` with only its vector instructions, and the dot products that
/// `library` calls. Code for it then runs on the processors of any maker.
Processor keepUsedFeatures(Processor processor, const LoweredLibrary &library);

} // namespace qopt

#endif // QOPT_LIB_AOT_LOWEREDLIBRARY_H
