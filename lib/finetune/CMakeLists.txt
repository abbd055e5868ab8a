# A hot loop, which includes no MLIR.
add_library(QoptAdam STATIC Adam.cpp)
target_compile_options(QoptAdam PRIVATE -fno-math-errno)

qopt_add_library(QoptFinetune
  Blocks.cpp
  Checkpoint.cpp
  Frontier.cpp
  Learner.cpp
  Train.cpp
)
target_link_libraries(QoptFinetune PUBLIC QoptAdam QoptTuning)
