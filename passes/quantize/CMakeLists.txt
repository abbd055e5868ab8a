qopt_add_passes(Quantize
  ApplyTable.cpp
  Attention.cpp
  Embedding.cpp
  Equalize.cpp
  Filter.cpp
  FuseQdq.cpp
  InsertClip.cpp
  InsertRequantize.cpp
  Plan.cpp
  Quantize.cpp
  QuantizePorts.cpp
  SplitReductions.cpp
  Weights.cpp
)
target_link_libraries(QoptQuantizePasses PUBLIC QoptCalibration QoptQnn QoptStatistics)
