file(GLOB injection CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} trace/injection/*.cpp)
file(GLOB onnx_reader CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} import/onnx/*.cpp)
tilesmith_library(tilesmith_core EXCEPT worker/main.cpp ${injection} ${onnx_reader})
file(GLOB stand_ins CONFIGURE_DEPENDS compile/std/*.cuh)
tilesmith_embed(tilesmith_core tilesmith::embedded_core_kernels
  BASE ${CMAKE_CURRENT_SOURCE_DIR}
  FILES measure/inspector.cu measure/inspector_types.hpp measure/elements.hpp measure/grid_loop.cuh
    compile/signature_probe.cuh pipeline/gather.cu values/probe.cu values/probe_types.hpp ${stand_ins})
tilesmith_embed(tilesmith_core tilesmith::embedded_schema BASE ${CMAKE_CURRENT_SOURCE_DIR}/config FILES config/schema.json)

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

# This is loaded into other people's programs. So it needs no library of theirs or ours, and shows them no symbol.
add_library(tilesmith_tracer MODULE ${injection}
  trace/frame.cpp trace/value_settings.cpp trace/writer.cpp counters/cupti.cpp device/driver.cpp
  support/files.cpp support/json.cpp support/mpi_launch.cpp
  values/effects.cpp values/flow_graph.cpp values/memory_map.cpp values/observation.cpp values/patterns.cpp
  values/probe.cpp values/signature.cpp values/tracker.cpp)
tilesmith_target(tilesmith_tracer)
target_link_libraries(tilesmith_tracer PRIVATE
  Boost::headers fmt::fmt-header-only nlohmann_json::nlohmann_json tilesmith_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tilesmith_tracer PRIVATE
  -static-libstdc++ LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/trace/injection/exports.map)
set_target_properties(tilesmith_tracer PROPERTIES
  OUTPUT_NAME tracer PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${TILESMITH_LIB_DIR}/tilesmith)

# Only this module links ONNX and Protobuf, and only `import` loads it.
if(TARGET tilesmith_onnx_library)
  add_library(tilesmith_onnx MODULE ${onnx_reader})
  tilesmith_target(tilesmith_onnx)
  target_link_libraries(tilesmith_onnx PRIVATE tilesmith_onnx_library fmt::fmt)
  set_target_properties(tilesmith_onnx PROPERTIES
    OUTPUT_NAME onnx PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${TILESMITH_LIB_DIR}/tilesmith)
endif()
