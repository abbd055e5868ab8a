qopt_add_passes(Codegen
  ApproximateMath.cpp
  Bufferize.cpp
  ConvertToLlvm.cpp
  Descriptors.cpp
  KernelBuilder.cpp
  LoopNest.cpp
  PlanMemory.cpp
  RowGroup.cpp
  RuntimeCalls.cpp
)
target_link_libraries(QoptCodegenPasses PUBLIC QoptLowerPasses)
