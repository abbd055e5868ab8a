# What `cmake --install` and CPack put where.

include(CMakePackageConfigHelpers)

set(package lib/cmake/Qopt)

# runtime: all that a program needs to run compiled models.
install(TARGETS qopt_runtime EXPORT QoptRuntime COMPONENT runtime
  LIBRARY DESTINATION lib
  INCLUDES DESTINATION include)
install(TARGETS qopt_onednn COMPONENT runtime LIBRARY DESTINATION lib)
install(FILES include/qopt/runtime.h COMPONENT runtime DESTINATION include/qopt)

# runtime-dependencies: the libraries that those need and a plain Linux system may lack.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES $<TARGET_FILE:qopt_onednn>
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_INCLUDE_REGEXES "^lib(dnnl|gomp|omp|stdc\\+\\+|gcc_s)\\." PRE_EXCLUDE_REGEXES ".")
  file(INSTALL ${libraries} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib FOLLOW_SYMLINK_CHAIN)
  ]] COMPONENT runtime-dependencies EXCLUDE_FROM_ALL)

install(TARGETS qopt qopt-compile qopt-quantize qopt-run qopt-translate
  EXPORT QoptTools COMPONENT tools RUNTIME DESTINATION bin)
install(TARGETS QoptPlugin COMPONENT tools LIBRARY DESTINATION lib)

# compiler: the dialects and passes, for other MLIR projects. They need no ONNX and no oneDNN.
set(libraries
  QoptCalibration QoptCodegenPasses QoptCpuPasses QoptCpuQuota QoptExportPasses QoptGpuPasses
  QoptIntegerPasses QoptJit QoptKernel QoptLowerPasses QoptPipelines QoptPreparePasses QoptQnn
  QoptQuantizePasses QoptRaisePasses QoptStatistics QoptTrainPasses)
foreach(library ${libraries})
  string(REGEX REPLACE "^Qopt" "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS ${libraries} EXPORT QoptCompiler COMPONENT compiler
  ARCHIVE DESTINATION lib
  INCLUDES DESTINATION include include/qopt/detail)
install(FILES include/qopt/Observer.h include/qopt/Passes.h include/qopt/Qnn.h
  COMPONENT compiler DESTINATION include/qopt)
install(DIRECTORY dialects passes ${PROJECT_BINARY_DIR}/dialects ${PROJECT_BINARY_DIR}/passes
  COMPONENT compiler DESTINATION include/qopt/detail
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

install(EXPORT QoptRuntime COMPONENT runtime NAMESPACE Qopt:: DESTINATION ${package})
install(EXPORT QoptTools COMPONENT tools NAMESPACE Qopt:: DESTINATION ${package})
install(EXPORT QoptCompiler COMPONENT compiler NAMESPACE Qopt:: DESTINATION ${package})
configure_file(cmake/QoptConfig.cmake.in QoptConfig.cmake @ONLY)
write_basic_package_version_file(QoptConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/QoptConfig.cmake ${PROJECT_BINARY_DIR}/QoptConfigVersion.cmake
  COMPONENT runtime DESTINATION ${package})
install(DIRECTORY docs/ COMPONENT tools DESTINATION share/doc/qopt FILES_MATCHING PATTERN *.md)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME qopt-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
include(CPack)
