# A stand-in for Slicer 5.12's CMake package, for machines without a Slicer build tree.
# It rejects the input that Slicer rejects. To compare the two, run test_packaging.py with Slicer_DIR set.

set(Slicer_USE_FILE "${CMAKE_CURRENT_LIST_DIR}/UseSlicer.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${CMAKE_CURRENT_LIST_DIR}/GenerateConfig.cmake")
set(Slicer_EXTENSION_CPACK "${CMAKE_CURRENT_LIST_DIR}/ExtensionCPack.cmake")
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR lib/Slicer-5.12/qt-scripted-modules)
set(Slicer_INSTALL_THIRDPARTY_SHARE_DIR share/Slicer-5.12)

# Neither executable exists: a registered test can be listed, and fails if it is run.
set(Slicer_LAUNCHER_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/Slicer")
set(PYTHON_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/PythonSlicer")
