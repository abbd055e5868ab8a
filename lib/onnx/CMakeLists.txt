find_package(ONNX REQUIRED CONFIG)

qopt_add_library(QoptOnnx
  ElementwiseOperators.cpp
  Graph.cpp
  Import.cpp
  LayerOperators.cpp
  MovementOperators.cpp
  NodeImporter.cpp
  Tensors.cpp
)
target_link_libraries(QoptOnnx
  PUBLIC QoptQnn
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf
)
