qopt_add_passes(Cpu
  ChooseCpuKernels.cpp
  CpuLowering.cpp
  GenerateCpuKernels.cpp
  Layouts.cpp
  MatchShuffles.cpp
  OutlineLoops.cpp
  Tasks.cpp
  VectorizeRows.cpp
  WriteInPlace.cpp
  kernels/Amx.cpp
  kernels/Append.cpp
  kernels/Attention.cpp
  kernels/AttentionOperands.cpp
  kernels/BlockDense.cpp
  kernels/Conv.cpp
  kernels/Depthwise.cpp
  kernels/Epilogue.cpp
  kernels/Instructions.cpp
  kernels/Kernel.cpp
  kernels/MatMul.cpp
  kernels/Padding.cpp
  kernels/Pairing.cpp
  kernels/Pixels.cpp
  kernels/Product.cpp
  kernels/Recurrent.cpp
  kernels/Rows.cpp
  kernels/Schedule.cpp
  kernels/Shuffle.cpp
  kernels/StackRows.cpp
  kernels/StartingSums.cpp
  kernels/TileUnit.cpp
  kernels/WinogradEpilogue.cpp
)
target_link_libraries(QoptCpuPasses PUBLIC QoptCodegenPasses)
# These go through every weight.
set_source_files_properties(
  kernels/BlockDense.cpp
  kernels/Conv.cpp kernels/Pairing.cpp kernels/StackRows.cpp kernels/StartingSums.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
