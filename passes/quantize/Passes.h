// The passes that turn a calibrated float graph into an integer one.

#ifndef QOPT_PASSES_QUANTIZE_PASSES_H
#define QOPT_PASSES_QUANTIZE_PASSES_H

#include "passes/quantize/Scheme.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/quantize/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/quantize/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_PASSES_H
