qopt_add_library(QoptDriver
  Calibrate.cpp
  ModelFile.cpp
  Ports.cpp
  QuantizeModel.cpp
  Report.cpp
  RunModel.cpp
  Command.cpp
  Runner.cpp
)
target_link_libraries(QoptDriver PUBLIC QoptExecution QoptOnnx QoptStatistics)
