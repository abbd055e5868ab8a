find_package(dnnl 3 REQUIRED CONFIG)

# Hot loops, which include no MLIR.
add_library(QoptMoments STATIC ErrorFeedback.cpp Moments.cpp)
target_link_libraries(QoptMoments PUBLIC LLVM PRIVATE DNNL::dnnl)

qopt_add_library(QoptTuning
  BlockNoise.cpp
  Calibrate.cpp
  ChannelTrust.cpp
  ChooseRanges.cpp
  Costs.cpp
  Evaluator.cpp
  Figures.cpp
  Inspect.cpp
  Journal.cpp
  Judge.cpp
  Ladder.cpp
  Layers.cpp
  LoudSamples.cpp
  Margin.cpp
  MeetGoal.cpp
  RaiseBlocks.cpp
  RoundBlocks.cpp
  RoundWeights.cpp
  SampleSplit.cpp
  Scores.cpp
  Search.cpp
  Sensitivity.cpp
  Silence.cpp
  StagedModel.cpp
  StrayBatches.cpp
  Vocabulary.cpp
)
target_link_libraries(QoptTuning PUBLIC QoptExecution QoptMoments)
