cmake_minimum_required(VERSION 3.24)
project(typical-peak LANGUAGES CXX)

find_package(Qopt REQUIRED COMPONENTS Runtime)

add_library(typical-peak MODULE typical-peak.cpp)
target_compile_features(typical-peak PRIVATE cxx_std_17)
target_include_directories(typical-peak PRIVATE
  $<TARGET_PROPERTY:Qopt::Runtime,INTERFACE_INCLUDE_DIRECTORIES>)
