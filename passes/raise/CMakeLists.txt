qopt_add_passes(Raise
  Operands.cpp
  RaiseElementwise.cpp
  RaiseLinalg.cpp
  RaiseTensorOps.cpp
  RaiseWindows.cpp
  ScalarBody.cpp
  ScalarRules.cpp
)
target_link_libraries(QoptRaisePasses PUBLIC QoptQnn)
