# Classifies Fashion-MNIST with an export of layers.toml. README.md gives the steps.
cmake_minimum_required(VERSION 3.18)
project(fashion_mnist LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fashion REQUIRED)

add_executable(fashion-mnist main.cpp cpu_rung.cpp data_set.cpp gpu_rungs.cpp)
target_compile_features(fashion-mnist PRIVATE cxx_std_17)
target_link_libraries(fashion-mnist PRIVATE fashion::fashion CUDA::cudart_static Threads::Threads ZLIB::ZLIB)
