find_package(dnnl 3 REQUIRED CONFIG)

add_library(QoptRuntime STATIC
  Context.cpp
  Conv.cpp
  MatMul.cpp
  Threads.cpp
  Winograd.cpp
)
target_link_libraries(QoptRuntime PRIVATE DNNL::dnnl gomp)
