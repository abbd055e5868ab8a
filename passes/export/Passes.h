// Rewrites that give a graph the form that other runtimes run well.

#ifndef QOPT_PASSES_EXPORT_PASSES_H
#define QOPT_PASSES_EXPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace qopt {

#define GEN_PASS_DECL
#include "passes/export/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/export/Passes.h.inc"

} // namespace qopt

#endif // QOPT_PASSES_EXPORT_PASSES_H
