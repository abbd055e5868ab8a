add_library(checking-host SHARED Host.cpp Instructions.cpp ${PROJECT_SOURCE_DIR}/lib/runtime/OpenSizes.cpp)
set_target_properties(checking-host PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
