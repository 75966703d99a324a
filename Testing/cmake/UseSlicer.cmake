# The macros that a scripted extension calls.

set(EXTENSION_NAME "${PROJECT_NAME}")
if(EXTENSION_NAME STREQUAL "Slicer")
  message(FATAL_ERROR "The project name Slicer collides with the variables of the Slicer package.")
endif()
include(CTest)

function(slicer_add_python_unittest)
  cmake_parse_arguments(ARG "" "SCRIPT;TESTNAME_PREFIX" SLICER_ARGS ${ARGN})
  get_filename_component(script_name "${ARG_SCRIPT}" NAME_WE)
  add_test(NAME py_${ARG_TESTNAME_PREFIX}${script_name} COMMAND "${Slicer_LAUNCHER_EXECUTABLE}")
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(ARG WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Unknown keywords: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword NAME SCRIPTS)
    if(NOT DEFINED ARG_${keyword})
      message(FATAL_ERROR "${keyword} is mandatory")
    endif()
  endforeach()
  foreach(name IN LISTS ARG_SCRIPTS ARG_RESOURCES)
    if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}" AND NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}.py")
      message(FATAL_ERROR "${name} is nonexistent in ${CMAKE_CURRENT_SOURCE_DIR}")
    endif()
  endforeach()

  # Slicer appends .py to a script without that suffix, so a data file in SCRIPTS fails at build time.
  list(TRANSFORM ARG_SCRIPTS REPLACE "\\.py$" "")
  list(TRANSFORM ARG_SCRIPTS APPEND .py)

  set(module_directory "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")
  set(output_paths "")
  foreach(name IN LISTS ARG_SCRIPTS ARG_RESOURCES)
    add_custom_command(
      OUTPUT "${module_directory}/${name}"
      DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${name}"
      COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${module_directory}/${name}"
      )
    list(APPEND output_paths "${module_directory}/${name}")
  endforeach()
  add_custom_target(Copy${ARG_NAME} ALL DEPENDS ${output_paths})

  # Slicer installs the whole module directory, including files that no call lists.
  install(DIRECTORY "${module_directory}/" DESTINATION "${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")

  if(BUILD_TESTING AND ARG_WITH_GENERIC_TESTS)
    slicer_add_python_unittest(SCRIPT qSlicer${ARG_NAME}ModuleGenericTest.py TESTNAME_PREFIX nomainwindow_)
  endif()
endfunction()
