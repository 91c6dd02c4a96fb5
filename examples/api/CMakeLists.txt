# A program that tunes through the C++ API. docs/api.md explains it.
#   cmake -S examples/api -B build-api -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-api
cmake_minimum_required(VERSION 3.20)
project(tune_layers LANGUAGES CXX)

find_package(tilesmith 0.1 REQUIRED)

add_executable(tune_layers main.cpp)
target_link_libraries(tune_layers PRIVATE tilesmith::tilesmith)
