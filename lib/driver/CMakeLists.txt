qopt_add_library(QoptDriver
  Calibrate.cpp
  ModelFile.cpp
  QuantizeModel.cpp
  Report.cpp
  RunModel.cpp
  Command.cpp
)
target_link_libraries(QoptDriver PUBLIC QoptExecution QoptOnnx QoptStatistics)
