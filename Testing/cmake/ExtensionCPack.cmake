# Write the extension description and define the package target.

foreach(variable EXTENSION_LICENSE_FILE EXTENSION_README_FILE)
  if(DEFINED ${variable} AND NOT EXISTS "${${variable}}")
    message(FATAL_ERROR "${variable} names a missing file: ${${variable}}")
  endif()
endforeach()

set(description_path "${CMAKE_BINARY_DIR}/${EXTENSION_NAME}.s4ext")
file(WRITE "${description_path}" "category ${EXTENSION_CATEGORY}\ndepends ${EXTENSION_DEPENDS}\n")
install(FILES "${description_path}" DESTINATION "${Slicer_INSTALL_THIRDPARTY_SHARE_DIR}")

set(CPACK_GENERATOR TGZ)
include(CPack)
