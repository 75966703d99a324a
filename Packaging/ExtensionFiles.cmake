# Functions that collect the extension's files from the source tree, so that no list repeats the tree.
# Packaging/build_archive.py selects files by the same rule.

set(LEANSEG_MODULE_DIRECTORY "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")

# Set output_variable to the files that match pattern, recursively and relative to the current source directory.
# Hidden files, bytecode and CMakeLists.txt are excluded.
function(leanseg_find_files output_variable pattern)
  file(GLOB_RECURSE files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS "${pattern}")
  list(FILTER files EXCLUDE REGEX "(^|/)(\\.|__pycache__/|CMakeLists\\.txt$)")
  set(${output_variable} "${files}" PARENT_SCOPE)
endfunction()

# Delete the copies that an earlier configuration made for target_name and that are absent from files.
# Slicer packages the whole module directory, so a renamed source file would otherwise ship under both names.
function(leanseg_remove_stale_files target_name files)
  foreach(previous_file IN LISTS ${target_name}_COPIED_FILES)
    if(NOT previous_file IN_LIST files)
      set(stale_path "${LEANSEG_MODULE_DIRECTORY}/${previous_file}")
      # Slicer compiles name.py to name.pyc in the same directory, where Python imports it without its source.
      string(REGEX REPLACE "\\.py$" ".pyc" bytecode_path "${stale_path}")
      file(REMOVE "${stale_path}" "${bytecode_path}")
    endif()
  endforeach()
  set(${target_name}_COPIED_FILES "${files}" CACHE INTERNAL "Files of ${target_name} in the module directory")
endfunction()

# Add every file under the current source directory to the extension, as the target target_name.
# Further arguments are passed to slicerMacroBuildScriptedModule.
function(leanseg_add_python_directory target_name)
  leanseg_find_files(files "*")
  leanseg_remove_stale_files(${target_name} "${files}")
  set(scripts ${files})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  set(resources ${files})
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${target_name} SCRIPTS ${scripts} RESOURCES ${resources} ${ARGN})
endfunction()

# Add every file under data_directory to the extension, at its path relative to the current source directory.
# slicerMacroBuildScriptedModule requires SCRIPTS, so it cannot add a directory that holds only data.
function(leanseg_add_data_directory data_directory)
  leanseg_find_files(files "${data_directory}/*")
  leanseg_remove_stale_files(LeanSeg${data_directory} "${files}")
  foreach(data_file IN LISTS files)
    configure_file("${data_file}" "${LEANSEG_MODULE_DIRECTORY}/${data_file}" COPYONLY)
  endforeach()
endfunction()
