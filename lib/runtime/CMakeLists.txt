find_package(dnnl 3 REQUIRED CONFIG)

add_library(QoptThreads STATIC Threads.cpp)
target_link_libraries(QoptThreads PRIVATE gomp)

add_library(QoptRuntimeCore STATIC Context.cpp Library.cpp cuda/Device.cpp cuda/Graph.cpp)
target_link_libraries(QoptRuntimeCore PUBLIC QoptThreads ${CMAKE_DL_LIBS})

add_library(QoptOneDnn STATIC
  onednn/Backend.cpp
  onednn/Conv.cpp
  onednn/ExactSums.cpp
  onednn/MatMul.cpp
  onednn/Winograd.cpp
)
target_link_libraries(QoptOneDnn PRIVATE DNNL::dnnl QoptThreads)

# What users' programs link, and the kernels that it loads when a model has any.
# The tools have both built in.
add_library(qopt_runtime SHARED CApi.cpp)
target_link_libraries(qopt_runtime PRIVATE QoptRuntimeCore)
target_include_directories(qopt_runtime INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(qopt_runtime PRIVATE
  QOPT_ONEDNN_LIBRARY="$<TARGET_FILE_NAME:qopt_onednn>")
set_target_properties(qopt_runtime PROPERTIES SOVERSION 1 EXPORT_NAME Runtime)

add_library(qopt_onednn MODULE onednn/Backend.cpp)
target_link_libraries(qopt_onednn PRIVATE QoptOneDnn)
add_dependencies(qopt_runtime qopt_onednn)

foreach(library qopt_runtime qopt_onednn)
  # OpenMP's threads outlive any dlclose.
  target_link_options(${library} PRIVATE LINKER:-z,defs LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
endforeach()

# Both libraries define the backend, so it must stay an object of its own.
set_source_files_properties(onednn/Backend.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
