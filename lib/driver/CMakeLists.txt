qopt_add_library(QoptDriver
  Calibrate.cpp
  Command.cpp
  CompileLibrary.cpp
  LinalgModel.cpp
  ModelFile.cpp
  Options.cpp
  Ports.cpp
  QuantizeModel.cpp
  Report.cpp
  RunModel.cpp
  Runner.cpp
)
target_link_libraries(QoptDriver PUBLIC QoptExecution QoptLibrary QoptOnnx QoptStatistics)
