add_library(tilesmith_plugin_sdk STATIC
  epilogue.cpp
  epilogue_tolerance.cpp
  formula/bounds.cpp
  formula/expression.cpp
  formula/parser.cpp
  layer.cpp
  precision.cpp
  sdk/keys.cpp
  sdk/plugin.cpp
  sdk/schema.cpp
  spaces/hopper/options.cpp
  spaces/hopper/space.cpp
  spaces/hopper/starts.cpp
  spaces/product.cpp
  spaces/team.cpp)
tilesmith_target(tilesmith_plugin_sdk)
target_link_libraries(tilesmith_plugin_sdk PUBLIC tilesmith::plugin_api fmt::fmt nlohmann_json::nlohmann_json)
target_link_options(tilesmith_plugin_sdk INTERFACE LINKER:--undefined=tilesmith_plugin_entry)

add_subdirectory(vendor)
