cmake_minimum_required(VERSION 3.24)
project(relu6-opt LANGUAGES CXX)

find_package(Qopt REQUIRED COMPONENTS Compiler)

add_executable(relu6-opt relu6-opt.cpp)
target_link_libraries(relu6-opt PRIVATE Qopt::Pipelines)
