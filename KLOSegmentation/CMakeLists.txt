leanseg_add_python_directory(KLOSegmentation WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT KLOSegmentation.py)
endif()
