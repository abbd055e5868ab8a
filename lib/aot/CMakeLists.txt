add_library(QoptLinkerFolder STATIC LinkerFolder.cpp)
target_compile_definitions(QoptLinkerFolder PRIVATE QOPT_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")

qopt_add_library(QoptAot Header.cpp Link.cpp LoweredLibrary.cpp ObjectCode.cpp PackedWeights.cpp)
target_link_libraries(QoptAot PUBLIC QoptExecution PRIVATE QoptLinkerFolder)
