# Fetches tilesmith from URL at COMMIT, and builds the examples as its own programs.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
enable_testing()

# A common setting, which must not move tilesmith's parts away from each other.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(FetchContent)
FetchContent_Declare(tilesmith GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT} OVERRIDE_FIND_PACKAGE)
FetchContent_MakeAvailable(tilesmith)

if(CMAKE_BUILD_TYPE OR CMAKE_CXX_FLAGS OR CMAKE_CXX_STANDARD)
  message(FATAL_ERROR "tilesmith changed the parent's build type, flags or standard")
endif()

add_subdirectory(${tilesmith_SOURCE_DIR}/examples/api api)
add_subdirectory(${tilesmith_SOURCE_DIR}/examples/plugin plugin)

add_custom_target(check_plugin
  COMMAND tilesmith::cli check ${tilesmith_SOURCE_DIR}/examples/plugin/rms_norm.toml
          --plugin-dir $<TARGET_FILE_DIR:rms_norm> > checked.txt
  DEPENDS rms_norm)
