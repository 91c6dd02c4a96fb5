add_library(tilesmith_api SHARED results.cpp run.cpp tilesmith.cpp turn.cpp)
add_library(tilesmith::tilesmith ALIAS tilesmith_api)
tilesmith_target(tilesmith_api)
tilesmith_needs_parts(tilesmith_api)
target_sources(tilesmith_api PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/tilesmith/tilesmith.hpp)
target_compile_definitions(tilesmith_api PRIVATE TILESMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilesmith_api PRIVATE tilesmith_models tilesmith_reports ${CMAKE_DL_LIBS})

if(TARGET tilesmith_onnx)
  add_dependencies(tilesmith_api tilesmith_onnx)
endif()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tilesmith_api PRIVATE "LINKER:--version-script=${exports}")

# A minor version may grow the public structs. A program must then be rebuilt, so the soname changes with it.
set_target_properties(tilesmith_api PROPERTIES
  OUTPUT_NAME tilesmith
  EXPORT_NAME tilesmith
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${TILESMITH_LIB_DIR})
