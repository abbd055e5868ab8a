// Passes from other dialects up to qnn.

#ifndef QOPT_PASSES_RAISE_PASSES_H
#define QOPT_PASSES_RAISE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/raise/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/raise/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_RAISE_PASSES_H
