# A plugin that is built outside tilesmith's tree. docs/plugins.md explains it.
#   cmake -S examples/plugin -B build-plugin -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-plugin
cmake_minimum_required(VERSION 3.20)
project(rms_norm LANGUAGES CXX)

find_package(tilesmith 0.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# The kernels are embedded, so the plugin is one file that works from any folder.
file(READ kernel.cu KERNEL)
file(READ reference.cu REFERENCE)
configure_file(sources.hpp.in sources.hpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernel.cu reference.cu)

add_library(rms_norm MODULE plugin.cpp)
target_compile_features(rms_norm PRIVATE cxx_std_20)
target_include_directories(rms_norm PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rms_norm PRIVATE tilesmith::plugin_api nlohmann_json::nlohmann_json)
set_target_properties(rms_norm PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
