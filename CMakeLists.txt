cmake_minimum_required(VERSION 3.25)
project(tilesmith VERSION 0.1.0 DESCRIPTION "A plugin-based CUDA kernel autotuner" LANGUAGES C CXX)

option(TILESMITH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TILESMITH_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TILESMITH_WERROR "Treat compiler warnings as errors" OFF)
option(TILESMITH_SANITIZE "Build with ASan and UBSan" OFF)
option(TILESMITH_FUZZ "Build the fuzzers, and everything with sanitizers. It needs clang" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

if(TILESMITH_SANITIZE OR TILESMITH_FUZZ)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  if(TILESMITH_FUZZ)
    list(APPEND sanitizers -fsanitize=fuzzer-no-link -O1 -gline-tables-only)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers}>")
  add_link_options("$<$<LINK_LANGUAGE:CXX>:${sanitizers}>")
endif()

# Clang would put ASan into each program, in front of the library that the tests preload for CUPTI.
if(TILESMITH_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
    OUTPUT_VARIABLE asan_library OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET asan_library PARENT_PATH asan_dir)
  add_link_options("$<$<LINK_LANGUAGE:CXX>:-shared-libasan;LINKER:-rpath,${asan_dir}>")
endif()

add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(models)
add_subdirectory(search)
add_subdirectory(reports)
add_subdirectory(tracer)
add_subdirectory(api)
add_subdirectory(cli)
add_subdirectory(python)

if(TILESMITH_INSTALL)
  include(cmake/Install.cmake)
endif()

if(TILESMITH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(TILESMITH_BUILD_TESTS OR TILESMITH_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
