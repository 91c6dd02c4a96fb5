# Lets find_package(@NAME@) take this folder as it is, without building and installing it first.
if(NOT TARGET @NAME@::@NAME@)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR} ${CMAKE_BINARY_DIR}/_@NAME@)
endif()
