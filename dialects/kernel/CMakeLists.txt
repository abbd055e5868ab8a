set(LLVM_TARGET_DEFINITIONS KernelOps.td)
mlir_tablegen(KernelDialect.h.inc -gen-dialect-decls)
mlir_tablegen(KernelDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(KernelOps.h.inc -gen-op-decls)
mlir_tablegen(KernelOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(QoptKernelIncGen)

qopt_add_library(QoptKernel Bufferization.cpp KernelOps.cpp)
add_dependencies(QoptKernel QoptKernelIncGen)
