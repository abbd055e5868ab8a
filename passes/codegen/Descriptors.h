// Kernel ops as the runtime takes them.

#ifndef QOPT_PASSES_CODEGEN_DESCRIPTORS_H
#define QOPT_PASSES_CODEGEN_DESCRIPTORS_H

#include "dialects/kernel/KernelOps.h"
#include "lib/runtime/Abi.h"

namespace qopt {

runtime::ConvDescriptor describe(kernel::ConvOp op);
runtime::ConvExtension describeExtension(kernel::ConvOp op);
runtime::MatMulDescriptor describe(kernel::MatMulOp op);

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_DESCRIPTORS_H
