cmake_minimum_required(VERSION 3.24)
project(qopt VERSION 0.1.0 LANGUAGES C CXX)

option(QOPT_WERROR "Treat compiler warnings as errors" OFF)
option(QOPT_USE_LLD "Link with lld" OFF)
option(QOPT_BUILD_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 21)
  message(FATAL_ERROR "qopt needs MLIR 21, but found ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH
  ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR} ${PROJECT_SOURCE_DIR}/cmake)
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(${PROJECT_SOURCE_DIR})
# Generated code is included as system headers, which keeps warnings to ours.
include_directories(SYSTEM
  ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
add_compile_options(-Wall -Wextra $<$<BOOL:${QOPT_WERROR}>:-Werror>)
add_link_options($<$<BOOL:${QOPT_USE_LLD}>:-fuse-ld=lld>)
include(QoptLibrary)

add_subdirectory(dialects/qnn)
add_subdirectory(lib/data)
add_subdirectory(lib/onnx)
add_subdirectory(tools/qopt-translate)
