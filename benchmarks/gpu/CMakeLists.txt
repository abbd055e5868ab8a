add_executable(qopt-gpu-check Check.cpp)
target_link_libraries(qopt-gpu-check PRIVATE QoptRuntimeCore)
