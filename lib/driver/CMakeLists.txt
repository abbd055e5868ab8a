qopt_add_library(QoptDriver
  Command.cpp
  CommandFiles.cpp
  CompileLibrary.cpp
  Finetune.cpp
  ModelFile.cpp
  Options.cpp
  Ports.cpp
  QuantizationJob.cpp
  QuantizeModel.cpp
  SampleSets.cpp
  Seal.cpp
  SideFiles.cpp
  StoredFiles.cpp
  Version1Model.cpp
)
target_link_libraries(QoptDriver PUBLIC QoptAot QoptOnnx QoptReport)
