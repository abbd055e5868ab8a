# The native parts of the wheel, linked from the objects of the ordinary build. One shared library holds
# qopt and the parts of MLIR, LLVM and lld that the tools and the Python modules reach.

set(QOPT_ABI3_INCLUDE_DIR "" CACHE PATH "The headers of Python 3.12")

foreach(package dnnl ONNX libzip WebP)
  find_package(${package} REQUIRED CONFIG)
endforeach()
find_package(TIFF REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/qopt/libexec)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/qopt)
add_link_options(-fuse-ld=lld LINKER:--gc-sections,--strip-all,--as-needed)

add_library(WheelLinkerMain OBJECT Linker.cpp)

# nanobind can use Python's stable ABI only from 3.12 on, so 3.11 has a module of its own.
get_target_property(bindings QoptPython SOURCES)
list(TRANSFORM bindings PREPEND ${PROJECT_SOURCE_DIR}/python/)
add_library(WheelAbi3Bindings OBJECT ${bindings})
add_library(WheelAbi3Nanobind OBJECT ${NB_DIR}/src/nb_combined.cpp)
foreach(target WheelAbi3Bindings WheelAbi3Nanobind)
  target_include_directories(${target} SYSTEM PRIVATE
    ${QOPT_ABI3_INCLUDE_DIR} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
  target_compile_definitions(${target} PRIVATE Py_LIMITED_API=0x030C0000 NB_DOMAIN=qopt)
  target_compile_options(${target} PRIVATE -Os -fvisibility=hidden -fno-strict-aliasing -w)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
add_dependencies(WheelAbi3Bindings QoptDriver)

# add_face(TARGET TYPE FILE_NAME OWNER...) links the objects of the owners to the shared library.
function(add_face target type name)
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  if(type STREQUAL MODULE)
    add_library(${target} MODULE ${objects})
  else()
    add_executable(${target} ${objects})
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" SUFFIX "" LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE WheelCompiler)
  add_dependencies(qopt-wheel-parts ${target})
  set(face_objects ${face_objects} ${objects} PARENT_SCOPE)
endfunction()

add_custom_target(qopt-wheel-parts DEPENDS qopt-python qopt_runtime)
foreach(tool qopt-compile qopt-quantize qopt-run)
  add_face(wheel-${tool} PROGRAM ${tool} ${tool} QoptCommonOptions)
endforeach()
add_face(wheel-qopt PROGRAM qopt qopt)
add_face(wheel-qopt-translate PROGRAM qopt-translate qopt-translate)
add_face(wheel-linker PROGRAM ld.lld WheelLinkerMain)
add_face(WheelPython MODULE _core${NB_SUFFIX} QoptPython nanobind-static)
add_face(WheelAbi3Python MODULE _core.abi3.so WheelAbi3Bindings WheelAbi3Nanobind)

add_custom_command(OUTPUT exports.map undefined.txt
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/list_exports.py ${CMAKE_NM}
    exports.map undefined.txt ${face_objects}
  DEPENDS list_exports.py ${face_objects} COMMAND_EXPAND_LISTS)

set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 NVPTX X86)
list(TRANSFORM unused REPLACE "(.+)" "QOPT_SKIP_TARGET(\\1)")
list(JOIN unused "\n" unused)
file(CONFIGURE OUTPUT UnusedTargets.def CONTENT "${unused}\n")

add_library(WheelCompiler SHARED LinkerFolder.cpp UnusedTargets.cpp exports.map undefined.txt)
set_target_properties(WheelCompiler PROPERTIES OUTPUT_NAME qopt_compiler
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_link_options(WheelCompiler PRIVATE @${CMAKE_CURRENT_BINARY_DIR}/undefined.txt
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map,--undefined-version
  LINKER:--build-id,--icf=safe,-z,nodelete,-Bsymbolic-functions)

# As files, since the targets would bring the shared MLIR and LLVM with them.
get_property(libraries GLOBAL PROPERTY QOPT_LIBRARIES)
list(REMOVE_ITEM libraries QoptCommonOptions)
list(APPEND libraries QoptAdam QoptAtomicFile QoptCpuQuota QoptData QoptMoments QoptOneDnn
  QoptRuntimeCore QoptStatistics QoptThreads)
add_dependencies(WheelCompiler ${libraries})
list(TRANSFORM libraries REPLACE "(.+)" "$<TARGET_FILE:\\1>")
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a
  ${LLVM_LIBRARY_DIR}/liblldCommon.a ${LLVM_LIBRARY_DIR}/liblldELF.a)
target_link_libraries(WheelCompiler PRIVATE ${libraries} ${archives}
  DNNL::dnnl gomp JPEG::JPEG libzip::zip ONNX::onnx PNG::PNG protobuf::libprotobuf TIFF::TIFF
  WebP::webpdemux z zstd ${CMAKE_DL_LIBS} rt)
# The conversions of half floats, which an old system's libgcc_s lacks.
target_link_libraries(WheelCompiler PUBLIC gcc)
