# Free of oneDNN, so that the plugin can evaluate constants.
qopt_add_library(QoptJit Codegen.cpp Jit.cpp Optimize.cpp)
target_link_libraries(QoptJit PUBLIC QoptQnn PRIVATE QoptCpuQuota)
