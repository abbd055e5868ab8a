add_subdirectory(codegen)
add_subdirectory(cpu)
add_subdirectory(export)
add_subdirectory(gpu)
add_subdirectory(integer)
add_subdirectory(lower)
add_subdirectory(prepare)
add_subdirectory(quantize)
add_subdirectory(raise)
add_subdirectory(train)

qopt_add_library(QoptPipelines Pipelines.cpp)
target_link_libraries(QoptPipelines
  PUBLIC QoptExportPasses QoptGpuPasses QoptIntegerPasses QoptRaisePasses
    QoptTrainPasses)
