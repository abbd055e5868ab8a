find_package(ONNX REQUIRED CONFIG)

qopt_add_library(QoptOnnx
  ElementwiseOperators.cpp
  Export.cpp
  ExportOps.cpp
  Graph.cpp
  GraphBuilder.cpp
  Import.cpp
  LayerOperators.cpp
  MovementOperators.cpp
  NodeImporter.cpp
  Operators.cpp
  QuantizedOperators.cpp
  ReductionOperators.cpp
  ResamplingOperators.cpp
  Tensors.cpp
  WriteGraph.cpp
)
target_link_libraries(QoptOnnx
  PUBLIC QoptQnn
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf
)
