cmake_minimum_required(VERSION 3.24)
project(classify LANGUAGES C)

find_package(Qopt REQUIRED COMPONENTS Runtime Tools)

set(digits ${CMAKE_CURRENT_SOURCE_DIR}/../digits)
add_custom_command(OUTPUT libdigits.so libdigits.h
  COMMAND Qopt::qopt-quantize ${digits}/digits.onnx --calibration ${digits}/calibration.npz
    -o digits.mlirbc
  COMMAND Qopt::qopt-compile digits.mlirbc --cpu x86-64-v2 -o libdigits.so
  DEPENDS ${digits}/digits.onnx ${digits}/calibration.npz
  VERBATIM)

add_executable(classify classify.c libdigits.h)
target_include_directories(classify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(classify PRIVATE Qopt::Runtime ${CMAKE_CURRENT_BINARY_DIR}/libdigits.so)

add_executable(sentences sentences.c)
target_link_libraries(sentences PRIVATE Qopt::Runtime m)
