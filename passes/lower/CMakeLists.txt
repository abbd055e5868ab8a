qopt_add_passes(Lower
  Epilogue.cpp
  ExpandScalars.cpp
  FuseElementwise.cpp
  LinalgBuilders.cpp
  LowerContraction.cpp
  LowerElementwise.cpp
  LowerGather.cpp
  LowerMovement.cpp
  LowerPool.cpp
  LowerReduction.cpp
  LowerResize.cpp
  LowerToLinalg.cpp
  MatchKernels.cpp
  SpecializeShapes.cpp
)
target_link_libraries(QoptLowerPasses PUBLIC QoptKernel QoptQnn)
