# A stand-in for NVIDIA's driver, which runs PTX on the CPU.
add_library(mock-driver MODULE
  Arithmetic.cpp
  Block.cpp
  Collectives.cpp
  MockDriver.cpp
  Parser.cpp
  Transfers.cpp
  Warpgroups.cpp
)
set_target_properties(mock-driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
target_compile_options(mock-driver PRIVATE $<$<CONFIG:Release>:-O2> -ffp-contract=off)
