# Free of OpenMP, so that the plugin's JIT can use it.
add_library(QoptCpuQuota STATIC CpuQuota.cpp)

add_library(QoptThreads STATIC Team.cpp TeamSize.cpp Threads.cpp)
target_link_libraries(QoptThreads PRIVATE gomp QoptCpuQuota)

add_library(QoptRuntimeCore STATIC
  Caches.cpp
  Context.cpp
  Library.cpp
  OpenSizes.cpp
  Slots.cpp
  StagedContext.cpp
  cuda/Device.cpp
  cuda/Graph.cpp
  cuda/Launch.cpp
  cuda/Staging.cpp
  cuda/Tuning.cpp
)
target_link_libraries(QoptRuntimeCore PUBLIC QoptThreads ${CMAKE_DL_LIBS})

# OpenMP's threads outlive any dlclose.
set(link_options LINKER:-z,defs LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

# What users' programs link. The tools have it built in, and the kernels too.
add_library(qopt_runtime SHARED CApi.cpp)
target_link_libraries(qopt_runtime PRIVATE QoptRuntimeCore)
target_link_options(qopt_runtime PRIVATE ${link_options})
target_include_directories(qopt_runtime INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(qopt_runtime PRIVATE QOPT_ONEDNN_LIBRARY="libqopt_onednn.so")
set_target_properties(qopt_runtime PROPERTIES SOVERSION 1 EXPORT_NAME Runtime)
if(QOPT_RUNTIME_ONLY)
  return()
endif()

find_package(dnnl 3 REQUIRED CONFIG)
add_library(QoptOneDnn STATIC
  onednn/Backend.cpp
  onednn/Conv.cpp
  onednn/ExactSums.cpp
  onednn/Features.cpp
  onednn/FloatEpilogue.cpp
  onednn/MatMul.cpp onednn/Pieces.cpp
  winograd/Winograd.cpp
)
target_link_libraries(QoptOneDnn PRIVATE DNNL::dnnl QoptThreads)

# The kernels that qopt_runtime loads when a model has any.
add_library(qopt_onednn MODULE onednn/Backend.cpp)
target_link_libraries(qopt_onednn PRIVATE QoptOneDnn)
target_link_options(qopt_onednn PRIVATE ${link_options})
add_dependencies(qopt_runtime qopt_onednn)

# Both libraries define the backend, so it must stay an object of its own.
set_source_files_properties(onednn/Backend.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
