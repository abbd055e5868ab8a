qopt_add_passes(Quantize
  Filter.cpp
  InsertClip.cpp
  InsertRequantize.cpp
  Plan.cpp
  Quantize.cpp
  Weights.cpp
)
target_link_libraries(QoptQuantizePasses PUBLIC QoptCalibration QoptQnn)
