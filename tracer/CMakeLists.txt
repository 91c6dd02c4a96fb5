file(GLOB injection CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} injection/*.cpp)
tilesmith_library(tilesmith_tracing EXCEPT ${injection})
target_include_directories(tilesmith_tracing SYSTEM PRIVATE ${LIBDW_INCLUDE_DIR})
target_link_libraries(tilesmith_tracing
  PUBLIC tilesmith_reports PRIVATE Boost::headers ${LIBDW_LIBRARY} tilesmith_cuda_headers)

# This is loaded into other people's programs. So it needs no library of theirs or ours, and shows them no symbol.
tilesmith_module(tracer ${injection}
  value_format.cpp writer.cpp
  ../core/base/files.cpp ../core/base/json.cpp ../core/gpu/counters/cupti.cpp ../core/gpu/driver.cpp
  ../core/measure/values/observation.cpp ../core/measure/values/patterns.cpp ../core/measure/values/probe.cpp
  values/effects.cpp values/flow_graph.cpp values/memory_map.cpp values/signature.cpp values/tracker.cpp)
target_link_libraries(tilesmith_tracer PRIVATE
  Boost::headers fmt::fmt-header-only nlohmann_json::nlohmann_json tilesmith_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tilesmith_tracer PRIVATE
  -static-libstdc++ LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/injection/exports.map)
