find_package(GTest REQUIRED)
find_package(ONNX REQUIRED CONFIG)
find_program(QOPT_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(QOPT_FILECHECK FileCheck REQUIRED
  HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../libexec/llvm)
cmake_path(GET QOPT_FILECHECK PARENT_PATH QOPT_FILECHECK_DIR)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*Test.cpp)
add_executable(qopt-unit-tests ${unit_tests})
target_link_libraries(qopt-unit-tests PRIVATE
  QoptData QoptQnn QoptStatistics QoptThreads QoptTuning GTest::gmock GTest::gtest_main JPEG::JPEG libzip::zip PNG::PNG
  ONNX::onnx protobuf::libprotobuf)

add_subdirectory(e2e/host)
add_subdirectory(emulator)
add_subdirectory(runtime)

add_custom_target(check-qopt-unit USES_TERMINAL
  COMMAND qopt-unit-tests --gtest_brief=1)
add_custom_target(check-qopt-lit USES_TERMINAL
  COMMAND ${QOPT_LIT} --succinct --verbose ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS qopt qopt-quantize qopt-run qopt-translate QoptPlugin)
# Several tools run at once, so their idle threads must not spin.
add_custom_target(check-qopt-e2e USES_TERMINAL
  COMMAND ${CMAKE_COMMAND} -E env QOPT_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} OMP_WAIT_POLICY=passive
    ${Python_EXECUTABLE} -m pytest --quiet --numprocesses=logical --dist=loadfile
    ${CMAKE_CURRENT_SOURCE_DIR}/e2e
  DEPENDS qopt qopt-compile qopt-quantize qopt-run qopt-translate QoptPlugin
    checking-host qopt-gpu-check qopt-python mock-driver stress-runtime stress-runtime-tsan)
add_custom_target(check-qopt)
add_dependencies(check-qopt check-qopt-docs check-qopt-e2e check-qopt-lit check-qopt-unit)
