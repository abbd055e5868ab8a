qopt_add_passes(Prepare
  FoldBatchNorm.cpp
  FuseConstant.cpp
  Layout.cpp
  NameTensors.cpp
  SeparateBias.cpp
  SeparatePad.cpp
  SliceChannel.cpp
)
target_link_libraries(QoptPreparePasses
  PUBLIC QoptCpuPasses QoptJit QoptQuantizePasses)
