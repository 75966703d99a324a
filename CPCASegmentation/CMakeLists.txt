leanseg_add_python_directory(CPCASegmentation WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT CPCASegmentation.py)
endif()
