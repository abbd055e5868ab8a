find_package(ONNX REQUIRED CONFIG)

add_custom_target(qopt-fuzzers)

# NAME-fuzzer, which scripts/fuzz starts from the function NAME in seeds.py.
function(qopt_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}-fuzzer ${arg_SOURCES})
  target_link_libraries(${name}-fuzzer PRIVATE ${arg_LIBRARIES})
  target_link_options(${name}-fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(qopt-fuzzers ${name}-fuzzer)
endfunction()

qopt_add_fuzzer(npy SOURCES NpyFuzzer.cpp LIBRARIES QoptData)
qopt_add_fuzzer(onnx SOURCES OnnxFuzzer.cpp
  LIBRARIES QoptOnnx ONNX::onnx protobuf::libprotobuf)
qopt_add_fuzzer(pb SOURCES PbFuzzer.cpp LIBRARIES QoptData)
