qopt_add_passes(Train
  Differentiate.cpp
  ElementwiseGradients.cpp
  ExpandLayers.cpp
  ExposeVariables.cpp
  Expr.cpp
  FixVariables.cpp
  FreezeFakeQuant.cpp
  InsertFakeQuant.cpp
  LinearGradients.cpp
  Quantizers.cpp
)
target_link_libraries(QoptTrainPasses PUBLIC QoptPreparePasses QoptQuantizePasses)
