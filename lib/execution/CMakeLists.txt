# Free of oneDNN, so that the plugin can evaluate constants.
qopt_add_library(QoptJit Jit.cpp)
target_link_libraries(QoptJit PUBLIC QoptQnn PRIVATE MLIRExecutionEngineShared)

qopt_add_library(QoptExecution Executable.cpp Signature.cpp)
target_link_libraries(QoptExecution PUBLIC QoptData QoptPipelines QoptRuntime)
