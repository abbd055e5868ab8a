qopt_add_passes(Integer
  ConvertToIntegers.cpp
  Decompose.cpp
  IntegerForms.cpp
  IntegerOnly.cpp
  IntegerRules.cpp
  Softmax.cpp
  Tables.cpp
  ToFixedPoint.cpp
  VerifyIntegerOnly.cpp
)
target_link_libraries(QoptIntegerPasses PUBLIC QoptPreparePasses)
