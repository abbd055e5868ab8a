qopt_add_passes(Codegen
  ApproximateMath.cpp
  Bufferize.cpp
  ConvertToLlvm.cpp
  Descriptors.cpp
  KernelBuilder.cpp
  Lifetimes.cpp
  LoopNest.cpp
  LowerSizes.cpp
  Matrices.cpp
  PlanMemory.cpp
  RowGroup.cpp
  RuntimeCalls.cpp
  SizeProgram.cpp
  Views.cpp
)
target_link_libraries(QoptCodegenPasses PUBLIC QoptLowerPasses)
