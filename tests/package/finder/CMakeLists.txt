# Finds an installed tilesmith of the version WANTED, and runs its program from a build rule.
cmake_minimum_required(VERSION 3.20)
project(finder LANGUAGES CXX)

find_package(tilesmith ${WANTED} REQUIRED)
foreach(target IN ITEMS tilesmith::tilesmith tilesmith::cli tilesmith::plugin_api)
  if(NOT TARGET ${target})
    message(FATAL_ERROR "the package lacks ${target}")
  endif()
endforeach()

add_custom_target(list_plugins COMMAND tilesmith::cli plugins)
