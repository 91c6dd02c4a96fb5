# The package calls the library of the C++ API, so these functions are part of it.
file(GLOB native CONFIGURE_DEPENDS native/*.cpp)
target_sources(tilesmith_api PRIVATE ${native})

add_library(tilesmith_guard OBJECT)
tilesmith_target(tilesmith_guard)
tilesmith_embed(tilesmith_guard tilesmith::python::embedded_guard
  BASE ${CMAKE_CURRENT_SOURCE_DIR}/native FILES native/weight_guard.cu native/guard_types.hpp)
target_link_libraries(tilesmith_api PRIVATE tilesmith_guard)

# Links give the build tree the wheel's layout, so that PYTHONPATH=build/python finds a working package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tilesmith)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package}/native)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilesmith tilesmith/*.py)
foreach(name IN LISTS modules ITEMS backend)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilesmith/${name} ${package}/${name} SYMBOLIC)
endforeach()
foreach(name IN ITEMS bin lib)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${name} ${package}/native/${name} SYMBOLIC)
endforeach()
