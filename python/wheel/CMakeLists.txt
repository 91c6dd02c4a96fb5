# The wheel's native part. It builds the checkout as scripts/build does, so an earlier build is reused.
cmake_minimum_required(VERSION 3.25)
project(tilesmith_wheel LANGUAGES NONE)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
find_program(PATCHELF patchelf REQUIRED)
if(NOT EXISTS ${root}/build/CMakeCache.txt)
  set(first_options -DTILESMITH_BUILD_TESTS=OFF)
endif()

# pip's own Python path would hide ensurepip and the conda library from the setup.
add_custom_target(checkout ALL
  COMMAND ${CMAKE_COMMAND} -E env TILESMITH_NO_APT=1 --unset=PYTHONPATH ${root}/scripts/build ${first_options}
  USES_TERMINAL VERBATIM)
install(CODE "set(BUILD [[${root}/build]])\nset(PATCHELF [[${PATCHELF}]])")
install(SCRIPT gather.cmake)
