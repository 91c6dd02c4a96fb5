# An application that calls tuned kernels. It needs neither tilesmith nor NVRTC.
#   tilesmith tune examples/app/layers.toml --out runs/app
#   tilesmith export runs/app --out runs/layers
#   cmake -S examples/app -B build-app -DCMAKE_PREFIX_PATH=$PWD/runs/layers && cmake --build build-app
#   build-app/classify
cmake_minimum_required(VERSION 3.18)
project(classify LANGUAGES CXX)

find_package(CUDAToolkit REQUIRED)
find_package(layers REQUIRED)

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE layers::layers CUDA::cudart_static)
