# Stands in for a Slicer build tree. Like Slicer's macro, ours copies each listed file under the path that it was
# listed by into one folder, and installs that folder.
foreach(script Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${script} "${CMAKE_BINARY_DIR}/${script}.cmake")
  file(WRITE "${${script}}" "message(STATUS \"Included ${script}, depending on \${EXTENSION_DEPENDS}\")")
endforeach()
set(BUILD_TESTING ON)

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  if(MODULE_UNPARSED_ARGUMENTS OR NOT MODULE_NAME)
    message(FATAL_ERROR "Bad arguments: ${ARGN}")
  endif()
  set(folder lib/Slicer-5.12/qt-scripted-modules)
  foreach(file IN LISTS MODULE_SCRIPTS MODULE_RESOURCES)
    configure_file("${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${CMAKE_BINARY_DIR}/${folder}/${file}" COPYONLY)
  endforeach()
  install(DIRECTORY "${CMAKE_BINARY_DIR}/${folder}/" DESTINATION ${folder})
endfunction()

function(slicer_add_python_unittest)
  message(STATUS "Registered test: ${ARGV1}")
endfunction()
