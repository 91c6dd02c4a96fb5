# The examples are built here too, so that they get the project's warnings and lint. Their own
# find_package(tilesmith) is answered with the targets of this build.
include(CMakePackageConfigHelpers)
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/tilesmith-config.cmake)
write_basic_package_version_file(${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/tilesmith-config-version.cmake
  COMPATIBILITY SameMajorVersion)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/api ${PROJECT_BINARY_DIR}/examples/api)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/plugin ${PROJECT_BINARY_DIR}/examples/plugin)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/strategy ${PROJECT_BINARY_DIR}/examples/strategy)
tilesmith_target(hill_climb)
add_dependencies(tilesmith_tests hill_climb)
tilesmith_target(tune_layers)
tilesmith_target(rms_norm)

set(names fetch_content fetch_and_build)
if(TARGET write_onnx)
  list(APPEND names wheel)
endif()
if(TILESMITH_INSTALL)
  list(APPEND names install archive example_api example_plugin)
endif()

# The projects that the tests configure use this build's tools.
cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_dir)
foreach(name IN LISTS names)
  add_test(NAME Package.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.${name} PROPERTIES
    LABELS package
    SKIP_RETURN_CODE 77
    TIMEOUT 1200
    ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${cmake_dir}")
endforeach()

if(TARGET write_onnx)
  set_tests_properties(Package.wheel PROPERTIES RUN_SERIAL ON)  # It configures this build again.
endif()

# It takes the longest, so it starts first.
set_tests_properties(Package.fetch_and_build PROPERTIES COST 1000)
