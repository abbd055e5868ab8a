add_executable(qopt-translate qopt-translate.cpp)
target_link_libraries(qopt-translate PRIVATE QoptData QoptOnnx)
