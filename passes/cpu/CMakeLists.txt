qopt_add_passes(Cpu
  ApproximateMath.cpp
  Bufferize.cpp
  ConvertToLlvm.cpp
  CpuLowering.cpp
  OutlineLoops.cpp
  PlanMemory.cpp
  RuntimeCalls.cpp
)
target_link_libraries(QoptCpuPasses PUBLIC QoptSimdPasses)

qopt_add_library(QoptTasks Descriptors.cpp Tasks.cpp)
target_link_libraries(QoptTasks PUBLIC QoptLowerPasses)
