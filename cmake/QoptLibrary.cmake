# Parsing MLIR's headers is most of the build time, so it is done once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(QoptPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(QoptPrecompiled PUBLIC MLIR LLVM)
target_precompile_headers(QoptPrecompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/IR/ImplicitLocOpBuilder.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
)

function(qopt_use_mlir name)
  target_link_libraries(${name} PUBLIC MLIR LLVM pthread)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${name} REUSE_FROM QoptPrecompiled)
  endif()
  # The compiler's own code is not hot, and builds sooner at -O1.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# A static library of sources that include MLIR.
function(qopt_add_library name)
  add_library(${name} STATIC ${ARGN})
  qopt_use_mlir(${name})
  set_property(GLOBAL APPEND PROPERTY QOPT_LIBRARIES ${name})
endfunction()

# A program of such sources. It is compiled as a library is, or the precompiled header would not fit.
function(qopt_add_tool name)
  add_executable(${name} ${ARGN})
  qopt_use_mlir(${name})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
endfunction()

target_compile_options(QoptPrecompiled PRIVATE $<$<CONFIG:Release>:-O1>)

# The library Qopt<phase>Passes, for the passes in this folder's Passes.td.
function(qopt_add_passes phase)
  set(LLVM_TARGET_DEFINITIONS Passes.td)
  mlir_tablegen(Passes.h.inc -gen-pass-decls -name ${phase})
  add_public_tablegen_target(Qopt${phase}PassesIncGen)
  qopt_add_library(Qopt${phase}Passes ${ARGN})
  add_dependencies(Qopt${phase}Passes Qopt${phase}PassesIncGen)
endfunction()
