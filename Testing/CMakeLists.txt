# The suite that clicks the panels in desktop Slicer, on the modules in the build tree.
add_test(
  NAME py_LeanSegDesktop
  COMMAND
    "${PYTHON_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/desktop/run.py" "${Slicer_LAUNCHER_EXECUTABLE}"
    --module-paths "${LEANSEG_MODULE_DIRECTORY}"
  )
set_tests_properties(py_LeanSegDesktop PROPERTIES RUN_SERIAL TRUE)
