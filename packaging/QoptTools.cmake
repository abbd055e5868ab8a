foreach(tool qopt qopt-compile qopt-quantize qopt-run qopt-translate)
  if(NOT TARGET Qopt::${tool})
    add_executable(Qopt::${tool} IMPORTED)
    set_target_properties(Qopt::${tool} PROPERTIES
      IMPORTED_LOCATION ${CMAKE_CURRENT_LIST_DIR}/../../../libexec/${tool})
  endif()
endforeach()
