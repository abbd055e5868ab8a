qopt_add_library(QoptAot Header.cpp Link.cpp LoweredLibrary.cpp ObjectCode.cpp PackedWeights.cpp)
target_link_libraries(QoptAot PUBLIC QoptExecution)
set_property(SOURCE Link.cpp PROPERTY
  COMPILE_DEFINITIONS QOPT_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
