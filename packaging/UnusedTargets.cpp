// lld starts every target of LLVM, for link-time optimization. These stand-ins
// keep the targets that qopt has no use for out of the wheel.

// NOLINTBEGIN(readability-identifier-naming)
#define QOPT_SKIP_TARGET(name)                                                 \
  extern "C" void LLVMInitialize##name##TargetInfo() {}                        \
  extern "C" void LLVMInitialize##name##Target() {}                            \
  extern "C" void LLVMInitialize##name##TargetMC() {}                          \
  extern "C" void LLVMInitialize##name##AsmPrinter() {}                        \
  extern "C" void LLVMInitialize##name##AsmParser() {}
#include "packaging/UnusedTargets.def"
// NOLINTEND(readability-identifier-naming)
