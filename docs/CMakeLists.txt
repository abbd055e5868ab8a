# The pages in reference/ are generated, and committed so that they can be read
# without a build. qopt-docs refreshes them; check-qopt-docs finds stale ones.

set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/dialects/qnn/QnnOps.td)
mlir_tablegen(qnn.md -gen-dialect-doc)
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/dialects/kernel/KernelOps.td)
mlir_tablegen(kernel.md -gen-dialect-doc)
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(passes.md -gen-pass-doc)

add_custom_command(OUTPUT operators.md
  COMMAND qopt-translate --list-operators -o operators.md
  DEPENDS qopt-translate)
list(APPEND TABLEGEN_OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/operators.md)

set(committed ${CMAKE_CURRENT_SOURCE_DIR}/reference)
add_custom_target(qopt-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${TABLEGEN_OUTPUT} ${committed}
  DEPENDS ${TABLEGEN_OUTPUT})
add_custom_target(check-qopt-docs
  COMMENT "Comparing docs/reference; the target qopt-docs refreshes it"
  COMMAND diff --unified --to-file=${committed} ${TABLEGEN_OUTPUT}
  DEPENDS ${TABLEGEN_OUTPUT})
