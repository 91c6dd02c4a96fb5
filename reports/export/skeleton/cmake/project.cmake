cmake_minimum_required(VERSION 3.18)
project(@NAME@ LANGUAGES CXX)
include(GNUInstallDirs)

set(bundles@BUNDLES@)
set(sources@SOURCES@)
set(weights@WEIGHTS@)

add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/bundles.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${PROJECT_BINARY_DIR}/bundles.cpp "-DBUNDLES=${bundles}" -P cmake/embed.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${bundles} cmake/embed.cmake
  VERBATIM)

add_library(@NAME@_objects OBJECT ${sources} ${PROJECT_BINARY_DIR}/bundles.cpp)
target_include_directories(@NAME@_objects PRIVATE include)
target_compile_features(@NAME@_objects PRIVATE cxx_std_17)
target_compile_options(@NAME@_objects PRIVATE -fexceptions $<$<NOT:$<CONFIG:Debug>>:-O2>)
set_target_properties(@NAME@_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# The library: static, unless BUILD_SHARED_LIBS is on.
add_library(@NAME@ $<TARGET_OBJECTS:@NAME@_objects>)
add_library(@NAME@::@NAME@ ALIAS @NAME@)
target_include_directories(@NAME@ PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(@NAME@ PRIVATE ${CMAKE_DL_LIBS} pthread)

install(TARGETS @NAME@ EXPORT @NAME@Config)
install(FILES include/@NAME@.h TYPE INCLUDE)
install(FILES ${weights} DESTINATION ${CMAKE_INSTALL_DATADIR}/@NAME@)
install(EXPORT @NAME@Config NAMESPACE @NAME@:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/@NAME@)

# The PyTorch package, in python/ of the build folder. Inside another project, ask for the target by name.
add_library(@NAME@_python MODULE $<TARGET_OBJECTS:@NAME@_objects>)
target_link_libraries(@NAME@_python PRIVATE ${CMAKE_DL_LIBS} pthread)
set_target_properties(@NAME@_python PROPERTIES
  OUTPUT_NAME kernels LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/python/@NAME@>)
foreach(file IN ITEMS __init__.py _binding.py)
  configure_file(python/${file} python/@NAME@/${file} COPYONLY)
endforeach()
if(weights)
  set(copies ${PROJECT_BINARY_DIR}/python/@NAME@/weights)
  add_custom_target(@NAME@_weights WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${copies}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${weights} ${copies})
  add_dependencies(@NAME@_python @NAME@_weights)
endif()
if(NOT PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set_target_properties(@NAME@_python PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
