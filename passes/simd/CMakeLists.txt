qopt_add_passes(Simd
  Amx.cpp
  ChooseCpuKernels.cpp
  Conv.cpp
  Depthwise.cpp
  GenerateCpuKernels.cpp
  Instructions.cpp
  Kernel.cpp
  Layouts.cpp
  MatchShuffles.cpp
  MatMul.cpp
  Padding.cpp
  Pairing.cpp
  Pixels.cpp
  Product.cpp
  Results.cpp
  RowOp.cpp
  Rows.cpp
  Schedule.cpp
  Shuffle.cpp
  StackRows.cpp
  VectorizeRows.cpp
  WriteInPlace.cpp
)
target_link_libraries(QoptSimdPasses PUBLIC QoptLowerPasses QoptTasks)
# These go through every weight.
set_source_files_properties(Conv.cpp Pairing.cpp Results.cpp StackRows.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
