# Trains the MLP with an export of step.toml. README.md gives the steps.
cmake_minimum_required(VERSION 3.18)
project(fashion_mnist_training LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(sgd REQUIRED)

add_executable(train-mlp main.cpp cpu_trainer.cpp gpu_trainers.cpp ../cpu_rung.cpp ../data_set.cpp)
target_compile_features(train-mlp PRIVATE cxx_std_17)
target_link_libraries(train-mlp PRIVATE sgd::sgd CUDA::cudart_static Threads::Threads ZLIB::ZLIB)
