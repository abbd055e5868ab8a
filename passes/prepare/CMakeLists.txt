find_package(tomlplusplus REQUIRED CONFIG)

qopt_add_passes(Prepare
  ChooseSlices.cpp
  Config.cpp
  Configure.cpp
  ExpandComposites.cpp
  FoldBatchNorm.cpp
  FuseConstant.cpp
  InlineCalls.cpp
  KeepCaches.cpp
  Layout.cpp
  NameTensors.cpp
  SealSource.cpp
  SeparateBias.cpp
  SeparatePad.cpp
  SliceChannel.cpp
  Slicing.cpp
  UnflattenSoftmax.cpp
  UnsealSource.cpp
)
target_link_libraries(QoptPreparePasses
  PUBLIC QoptCpuPasses QoptJit QoptQuantizePasses
  PRIVATE $<BUILD_INTERFACE:tomlplusplus::tomlplusplus>)
