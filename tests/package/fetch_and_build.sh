#!/usr/bin/env bash
# That project also builds tilesmith, and uses it.
source "$(dirname "$0")/fetch_content.sh"

# Named targets, so that the worker and the plugins must come with them.
cmake --build "$consumer" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target tune_layers
expect_working_api "$consumer/bin/tune_layers"
cmake --build "$consumer" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target check_plugin
expect 0 "decoder/rows=16" cat "$consumer/checked.txt"
expect_working_program "$consumer/_deps/tilesmith-build"
