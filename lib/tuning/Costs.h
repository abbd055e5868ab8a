// What raising a layer costs, by a model of the kernels. No timing goes into
// it, so the same input gives the same model on every machine.

#ifndef QOPT_LIB_TUNING_COSTS_H
#define QOPT_LIB_TUNING_COSTS_H

#include "lib/tuning/Layers.h"

namespace qopt {

/// The input forms that qopt may give `layer`. Each is cheaper than float.
llvm::SmallVector<Precision> findCheapForms(const Layer &layer, bool forOnnx);

/// For each of `open`, which are the first of `all` layers, the time that a
/// precision adds, as a share of the time of the int8 model.
std::vector<LayerCosts> estimateCosts(llvm::ArrayRef<Layer> all,
                                      llvm::ArrayRef<Layer> open, bool forOnnx);

} // namespace qopt

#endif // QOPT_LIB_TUNING_COSTS_H
