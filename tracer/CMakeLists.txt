file(GLOB injection CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} injection/*.cpp injection/libraries/*.cpp)
tilesmith_library(tilesmith_tracing EXCEPT ${injection} hooks/audit.cpp hooks/static_tls.cpp)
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

# The dynamic loader runs this in every traced process, before any sanitizer could start.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tilesmith_module(hooks hooks/audit.cpp hooks/static_tls.cpp)
  target_compile_options(tilesmith_hooks PRIVATE -fno-sanitize=all -fno-exceptions)
  target_link_options(tilesmith_hooks PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc)
  target_link_libraries(tilesmith_hooks PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(tilesmith_hooks PROPERTIES BUILD_RPATH "")
  add_dependencies(tilesmith_tracer tilesmith_hooks)
endif()
