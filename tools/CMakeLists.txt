qopt_add_library(QoptCommonOptions common/CommonOptions.cpp)
target_link_libraries(QoptCommonOptions PUBLIC QoptDriver)

foreach(tool qopt-compile qopt-quantize qopt-run)
  qopt_add_tool(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE QoptCommonOptions)
endforeach()

qopt_add_tool(qopt-translate qopt-translate/qopt-translate.cpp)
target_link_libraries(qopt-translate PRIVATE QoptDriver)

qopt_add_tool(qopt qopt/qopt.cpp)
target_link_libraries(qopt PRIVATE QoptAtomicFile QoptPipelines)

add_library(QoptPlugin MODULE plugin/Plugin.cpp)
set_target_properties(QoptPlugin PROPERTIES PREFIX "")
target_link_libraries(QoptPlugin PRIVATE QoptPipelines)


