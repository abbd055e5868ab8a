qopt_add_library(QoptExecution
  CacheFolder.cpp
  CodeCache.cpp
  Diagnostics.cpp
  Executable.cpp
  LinalgModel.cpp
  Lowered.cpp
  OwnConstants.cpp
  Processor.cpp
  Replay.cpp
  Rows.cpp
  RunModel.cpp
  Runner.cpp
  Signature.cpp
  StagedCode.cpp
  Stages.cpp
  Steps.cpp
  Transform.cpp
  VerifyGpu.cpp
)
target_link_libraries(QoptExecution
  PUBLIC QoptData QoptOneDnn QoptPipelines QoptRuntimeCore)
# The cache of machine code tells builds apart by it.
target_link_options(QoptExecution INTERFACE LINKER:--build-id)
