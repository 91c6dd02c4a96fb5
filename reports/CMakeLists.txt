# What every export gets a copy of. It is compiled here only so that the compiler and the linter see it.
file(GLOB skeleton_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} export/skeleton/src/*.cpp)
set(runtime_dir ${PROJECT_SOURCE_DIR}/core/runtime)
if(TILESMITH_BUILD_TESTS)
  add_library(tilesmith_export_skeleton OBJECT ${skeleton_sources})
  tilesmith_target(tilesmith_export_skeleton)
  target_include_directories(tilesmith_export_skeleton PRIVATE ${runtime_dir})
endif()

tilesmith_library(tilesmith_reports EXCEPT ${skeleton_sources})
target_link_libraries(tilesmith_reports PUBLIC tilesmith_search PRIVATE benchmark::benchmark)

file(GLOB_RECURSE skeleton CONFIGURE_DEPENDS export/skeleton/*)
list(FILTER skeleton EXCLUDE REGEX "/__pycache__/")
tilesmith_embed(tilesmith_reports tilesmith::exports::embedded_skeleton
  BASE ${CMAKE_CURRENT_SOURCE_DIR}/export/skeleton FILES ${skeleton})

file(GLOB runtime CONFIGURE_DEPENDS ${runtime_dir}/*)
tilesmith_embed(tilesmith_reports tilesmith::exports::embedded_runtime BASE ${runtime_dir} FILES ${runtime})

file(GLOB page CONFIGURE_DEPENDS html/page/*)
tilesmith_embed(tilesmith_reports tilesmith::embedded_page BASE ${CMAKE_CURRENT_SOURCE_DIR}/html/page FILES ${page})
