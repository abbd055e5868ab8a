# GLOBAL, because the unit tests write their own archives and images.
find_package(libzip 1.10 REQUIRED GLOBAL)
find_package(JPEG REQUIRED GLOBAL)
find_package(PNG REQUIRED GLOBAL)

add_library(QoptData STATIC
  ArrayFile.cpp
  ArrayReader.cpp
  ArraySamples.cpp
  AtomicFile.cpp
  Batching.cpp
  ImageDecode.cpp
  ImageSamples.cpp
  ImageTransform.cpp
  NpyHeader.cpp
  Npz.cpp
  NumberFormat.cpp
  Samples.cpp
  Tensor.cpp
)
target_link_libraries(QoptData
  PUBLIC LLVM
  PRIVATE libzip::zip JPEG::JPEG PNG::PNG
)
