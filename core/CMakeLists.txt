tilesmith_library(tilesmith_core EXCEPT worker/main.cpp)
file(GLOB stand_ins CONFIGURE_DEPENDS compile/std/*.cuh)
tilesmith_embed(tilesmith_core tilesmith::embedded_core_kernels
  BASE ${CMAKE_CURRENT_SOURCE_DIR}
  FILES measure/verify/inspector.cu measure/verify/inspector_types.hpp measure/verify/elements.hpp
    measure/verify/grid_loop.cuh measure/pipeline/gather.cu measure/values/probe.cu measure/values/probe_types.hpp
    measure/verify/encode.cuh measure/network/tensors.cu measure/network/tensor_types.hpp
    compile/signature_probe.cuh ${stand_ins})
tilesmith_embed(tilesmith_core tilesmith::embedded_schema
  BASE ${CMAKE_CURRENT_SOURCE_DIR}/kernel/reading FILES kernel/reading/schema.json)

# Unoptimised, evaluating expressions would take much of the time of the tests under the sanitizers.
if(TILESMITH_SANITIZE)
  set_source_files_properties(expression/value.cpp expression/detail/evaluator.cpp expression/detail/limits.cpp
    expression/detail/numbers.cpp expression/detail/operators.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()

list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include_dir)
target_compile_definitions(tilesmith_core PRIVATE BOOST_DLL_USE_STD_FS TILESMITH_CUDA_INCLUDE_DIR="${cuda_include_dir}")
target_include_directories(tilesmith_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(tilesmith_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::headers toml11::toml11 ZLIB::ZLIB CUDA::nvrtc tilesmith_cuda_headers ${CMAKE_DL_LIBS})

add_executable(tilesmith-worker worker/main.cpp)
tilesmith_target(tilesmith-worker)
target_link_libraries(tilesmith-worker PRIVATE tilesmith_core)
set_target_properties(tilesmith-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${TILESMITH_LIBEXEC_DIR})
