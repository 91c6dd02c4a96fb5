# A search strategy that is built outside tilesmith's tree. docs/strategies.md explains it.
#   cmake -S examples/strategy -B build-strategy -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-strategy
cmake_minimum_required(VERSION 3.20)
project(hill_climb LANGUAGES CXX)

find_package(tilesmith 0.1 REQUIRED)

add_library(hill_climb MODULE hill_climb.cpp)
target_compile_features(hill_climb PRIVATE cxx_std_20)
target_link_libraries(hill_climb PRIVATE tilesmith::plugin_api)
set_target_properties(hill_climb PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
