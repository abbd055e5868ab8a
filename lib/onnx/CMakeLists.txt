find_package(ONNX REQUIRED CONFIG)

qopt_add_library(QoptOnnx
  AttentionOperators.cpp
  Barriers.cpp
  BlockOperators.cpp
  ControlOperators.cpp
  Cuts.cpp
  EinsumOperators.cpp
  ElementwiseOperators.cpp
  Export.cpp
  ExportWeights.cpp
  ExternalData.cpp
  Functions.cpp
  FusedOperators.cpp
  Graph.cpp
  GraphBuilder.cpp
  GraphImporter.cpp
  Import.cpp
  LayerOperators.cpp
  Metadata.cpp
  ModelHash.cpp
  MovementOperators.cpp
  NodeImporter.cpp
  NodeReader.cpp
  OpExporter.cpp
  Operators.cpp
  Opsets.cpp
  PatternMatch.cpp
  QuantizedOperators.cpp
  RecordedWeights.cpp
  RecurrentOperators.cpp
  ReductionOperators.cpp
  ResamplingOperators.cpp
  SelectionOperators.cpp
  SignalOperators.cpp
  SourceNodes.cpp
  Tensors.cpp
  WriteGraph.cpp
)
# A shared libonnx holds the messages too. Beside it, onnx_proto would register them again and abort.
target_link_libraries(QoptOnnx
  PUBLIC QoptQnn
  PRIVATE QoptPipelines ONNX::onnx protobuf::libprotobuf
)
