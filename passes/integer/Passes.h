// The passes that leave no floating point between input and output.

#ifndef QOPT_PASSES_INTEGER_PASSES_H
#define QOPT_PASSES_INTEGER_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/integer/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/integer/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_INTEGER_PASSES_H
