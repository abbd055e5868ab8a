// qopt's passes and pipelines, and their registration. Link with
// Qopt::Pipelines.

#ifndef QOPT_PASSES_H
#define QOPT_PASSES_H

#include "passes/Pipelines.h"
#include "passes/export/Passes.h"
#include "passes/integer/Passes.h"
#include "passes/lower/Passes.h"
#include "passes/raise/Passes.h"

#endif // QOPT_PASSES_H
