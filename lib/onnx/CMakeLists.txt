find_package(ONNX REQUIRED CONFIG)

qopt_add_library(QoptOnnx
  Barriers.cpp
  ElementwiseOperators.cpp
  Export.cpp
  ExportWeights.cpp
  ExternalData.cpp
  Functions.cpp
  Graph.cpp
  GraphBuilder.cpp
  Import.cpp
  LayerOperators.cpp
  Metadata.cpp
  ModelHash.cpp
  MovementOperators.cpp
  NodeImporter.cpp
  OpExporter.cpp
  Operators.cpp
  Opsets.cpp
  QuantizedOperators.cpp
  ReductionOperators.cpp
  ResamplingOperators.cpp
  Tensors.cpp
  WriteGraph.cpp
)
# A shared libonnx holds the messages too. Beside it, onnx_proto would register them again and abort.
target_link_libraries(QoptOnnx
  PUBLIC QoptQnn
  PRIVATE ONNX::onnx protobuf::libprotobuf
)
