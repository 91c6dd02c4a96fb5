add_library(tilesmith_plugin_api INTERFACE)
add_library(tilesmith::plugin_api ALIAS tilesmith_plugin_api)
target_sources(tilesmith_plugin_api INTERFACE FILE_SET HEADERS BASE_DIRS api
  FILES api/tilesmith_plugin.h api/tilesmith_strategy.h)
set_target_properties(tilesmith_plugin_api PROPERTIES EXPORT_NAME plugin_api)

add_subdirectory(common)

# tilesmith_plugin(<name> FAMILIES <folder>...)
# Builds <name>.so from its folder, with the kernels there and in common/device embedded. The sources define
# `<folder>_family` for each family; the generated <name>_families.hpp calls them in this order.
function(tilesmith_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" FAMILIES)
  set(root ${PROJECT_SOURCE_DIR}/plugins)
  set(target tilesmith_${name})

  set(declarations "")
  set(describers "")
  foreach(family IN LISTS arg_FAMILIES)
    string(APPEND declarations "std::optional<Family> ${family}_family(const Problem& problem);\n")
    string(APPEND describers ", ${family}_family")
  endforeach()
  configure_file(${root}/common/families.hpp.in ${name}_families.hpp @ONLY)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} MODULE ${sources})
  tilesmith_target(${target})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${target} PRIVATE tilesmith_vendor tilesmith_plugin_sdk)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${TILESMITH_PLUGIN_DIR})
  set_property(GLOBAL APPEND PROPERTY TILESMITH_PLUGINS ${target})

  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cu *.cuh ${root}/common/device/*.cuh)
  tilesmith_embed(${target} tilesmith::plugin::${name}::kernel_files BASE ${root} FILES ${kernels})
endfunction()

file(GLOB plugin_lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER plugin_lists EXCLUDE REGEX "/common/CMakeLists.txt$")
foreach(file IN LISTS plugin_lists)
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
