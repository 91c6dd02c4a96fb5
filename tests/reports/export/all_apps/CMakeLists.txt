# Every program that links an export, for the compiler and the linter.
cmake_minimum_required(VERSION 3.25)
project(all_apps LANGUAGES CXX)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_PREFIX_PATH ${EXPORT_DIR} ${FASHION_DIR} ${SGD_DIR})
add_compile_options(-Wall -Wextra -Werror)

add_subdirectory(../app check)
add_subdirectory(../../../../examples/app example)
add_subdirectory(../../../../examples/fashion-mnist fashion-mnist)
add_subdirectory(../../../../examples/fashion-mnist/training training)
add_subdirectory(../../../../benchmarks/export benchmark)
