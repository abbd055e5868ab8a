cmake_minimum_required(VERSION 3.24)
project(qopt VERSION 0.1.0 LANGUAGES C CXX)

option(QOPT_WERROR "Treat compiler warnings as errors" OFF)
option(QOPT_ASSERTIONS "Keep assertions in any type of build" OFF)
option(QOPT_USE_LLD "Link with lld" OFF)
option(QOPT_BUILD_TESTS "Build the tests" ON)
option(QOPT_BUILD_PYTHON "Build the Python package" ON)
option(QOPT_RUNTIME_ONLY "Build only libqopt_runtime, which needs no MLIR and no oneDNN" OFF)
option(QOPT_FUZZ "Build the fuzzers, with sanitizers and assertions throughout" OFF)

# MLIR's templates are most of the build time, and this instantiates them once for each library.
option(CMAKE_UNITY_BUILD "Compile each library as one file" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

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

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(QOPT_VERSION="${PROJECT_VERSION}")
add_compile_options($<$<BOOL:${QOPT_ASSERTIONS}>:-UNDEBUG>)
# An assertion's message names its file, which must not tie a program to the build folder.
add_compile_options(-fmacro-prefix-map=${PROJECT_BINARY_DIR}/=)
# Before glibc 2.34, threads are a library of their own.
add_link_options(-pthread)
if(QOPT_RUNTIME_ONLY)
  add_subdirectory(lib/runtime)
  return()
endif()

if(QOPT_BUILD_TESTS AND NOT QOPT_BUILD_PYTHON)
  message(FATAL_ERROR "QOPT_BUILD_TESTS needs QOPT_BUILD_PYTHON")
endif()
if(QOPT_BUILD_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()

# Installed files find each other wherever the tree is moved, and MLIR where it was.
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake reserves room for that path with empty entries, which make the built tools load
# libraries from the current directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

# Packages would add -pthread to some sources, which the precompiled header then would not fit.
find_package(Threads REQUIRED)
set_property(TARGET Threads::Threads PROPERTY INTERFACE_COMPILE_OPTIONS "")

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 21)
  message(FATAL_ERROR "qopt needs MLIR 21, but found ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH
  ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR} ${PROJECT_SOURCE_DIR}/cmake)
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# Generated code is included as system headers, which keeps warnings to ours.
include_directories(SYSTEM
  ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
add_compile_options(-Wall -Wextra $<$<BOOL:${QOPT_WERROR}>:-Werror>)
add_link_options($<$<BOOL:${QOPT_USE_LLD}>:-fuse-ld=lld>)
if(QOPT_FUZZ)
  add_compile_options(-g1 -UNDEBUG -fno-sanitize-recover=all
    -fsanitize=address,undefined,fuzzer-no-link)
  add_link_options(-fsanitize=address,undefined)
endif()
include(QoptLibrary)

add_subdirectory(dialects/kernel)
add_subdirectory(dialects/qnn)
add_subdirectory(passes)
add_subdirectory(lib/calibration)
add_subdirectory(lib/execution)
add_subdirectory(lib/jit)
add_subdirectory(lib/aot)
add_subdirectory(lib/runtime)
add_subdirectory(lib/data)
add_subdirectory(lib/onnx)
add_subdirectory(lib/tuning)
add_subdirectory(lib/finetune)
add_subdirectory(lib/report)
add_subdirectory(lib/driver)
add_subdirectory(tools)
add_subdirectory(docs)
if(QOPT_BUILD_PYTHON)
  add_subdirectory(python)
  add_subdirectory(packaging EXCLUDE_FROM_ALL)
endif()
include(QoptInstall)
if(QOPT_BUILD_TESTS)
  add_subdirectory(benchmarks/gpu)
  add_subdirectory(test)
endif()
if(QOPT_FUZZ)
  add_subdirectory(test/fuzz)
endif()
