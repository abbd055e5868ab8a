// All passes, for one reference page.

include "passes/codegen/Passes.td"
include "passes/cpu/Passes.td"
include "passes/export/Passes.td"
include "passes/gpu/Passes.td"
include "passes/integer/Passes.td"
include "passes/lower/Passes.td"
include "passes/prepare/Passes.td"
include "passes/quantize/Passes.td"
include "passes/raise/Passes.td"
include "passes/train/Passes.td"
