# Assembles the package in the build's python/ folder, from where it can be imported.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.4 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/qopt)
nanobind_add_module(QoptPython NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN qopt
  native/Call.cpp
  native/Compiled.cpp
  native/DeviceArrays.cpp
  native/Model.cpp
  native/Module.cpp
  native/Quantize.cpp
)
target_link_libraries(QoptPython PRIVATE QoptDriver)
set_target_properties(QoptPython PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

set(sources __init__.py _arrays.py _compiled.py _device.py _encode.py _model.py _scoring.py
  _torch.py py.typed)
foreach(source ${sources})
  configure_file(qopt/${source} ${package}/${source} COPYONLY)
endforeach()
nanobind_add_stub(QoptPythonStub MODULE _core OUTPUT ${package}/_core.pyi
  PYTHON_PATH ${package} DEPENDS QoptPython)
add_custom_command(OUTPUT ${package}/options.py
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${package}
    ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_options.py ${package}/options.py
  DEPENDS QoptPython write_options.py)
add_custom_target(qopt-python ALL DEPENDS QoptPythonStub ${package}/options.py)

list(TRANSFORM sources PREPEND ${package}/)
install(TARGETS QoptPython COMPONENT python LIBRARY DESTINATION python/qopt)
install(FILES ${sources} ${package}/_core.pyi ${package}/options.py
  COMPONENT python DESTINATION python/qopt)
