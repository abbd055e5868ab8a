// The parts of a float model that can each be raised, or not.

#ifndef QOPT_LIB_TUNING_LAYERS_H
#define QOPT_LIB_TUNING_LAYERS_H

#include "dialects/qnn/QnnOps.h"
#include "lib/tuning/Evaluator.h"
#include "lib/tuning/Ladder.h"

namespace qopt {

/// A contraction with its pad and bias, all the slices of one, or an embedding.
struct Layer {
  /// Of its result. A configuration selects the layer by it.
  std::string name;
  /// The contractions or the gather, in order.
  llvm::SmallVector<mlir::Operation *, 1> ops;
  mlir::Value output;
  /// Why it is float before any search, or nothing.
  std::string floatReason;
  /// Of one batch.
  double multiplyAdds = 0;
  double numWeights = 0;
  /// The op before it is float even while it is int8.
  bool readsFloats = false;
};

/// Multiply-adds are counted for the commonest shapes of `samples`, if there
/// are any.
mlir::FailureOr<std::vector<Layer>> findLayers(mlir::ModuleOp model,
                                               const SampleStore &samples);

/// For static shapes.
double countMultiplyAdds(qnn::ContractionOpInterface layer);

/// Keeps `layer` in float, in the copy that `mapping` leads to or else in its
/// own model.
void setFallback(const Layer &layer, llvm::StringRef reason,
                 const mlir::IRMapping &mapping = {});

/// The same for any precision above int8.
void raise(const Layer &layer, Precision precision, llvm::StringRef reason,
           const mlir::IRMapping &mapping = {});
/// That which its recipe gives it.
Precision getPrecision(const Layer &layer);
/// As the key `input_form` spells it, or "float".
llvm::StringRef getName(Precision precision);

/// Whether qopt may give `layer` 8-bit weights once it is raised: it can have
/// them, and the configuration does not decide.
bool mayGetInt8Weights(const Layer &layer);
/// Sets the recipe key `int8_weights`, likewise.
void setInt8Weights(const Layer &layer, const mlir::IRMapping &mapping = {});
/// Whether it is float, and its recipe stores its weights in 8 bits.
bool hasInt8Weights(const Layer &layer);

/// The model after `round`, with float ports.
Variant roundAll(PipelineBuilder round);
/// The model with only `layer` rounded.
Variant roundOnly(const Layer &layer, PipelineBuilder round);

} // namespace qopt

#endif // QOPT_LIB_TUNING_LAYERS_H
