qopt_add_passes(Simd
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
  Pixels.cpp
  Product.cpp
  Results.cpp
  RowOp.cpp
  Rows.cpp
  Shuffle.cpp
  VectorizeRows.cpp
  WriteInPlace.cpp
)
target_link_libraries(QoptSimdPasses PUBLIC QoptTasks)
# These loop over every weight.
set_source_files_properties(Conv.cpp Results.cpp PROPERTIES COMPILE_OPTIONS -O2)
