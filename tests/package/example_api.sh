#!/usr/bin/env bash
# examples/api builds against a moved installation and no other package, and runs.
source "$(dirname "$0")/common.sh"

install_and_move
hidden=()
for package in CUDAToolkit Boost benchmark CLI11 Eigen3 fmt nlohmann_json SQLite3 toml11 ZLIB Threads; do
  hidden+=("-DCMAKE_DISABLE_FIND_PACKAGE_$package=ON")
done
build_example api --no-warn-unused-cli "${hidden[@]}"
expect_working_api api/tune_layers

# The library finds its parts from its own file, not from the program's or from the build tree.
rm "$prefix/libexec/tilesmith/tilesmith-worker"
expect 1 "cannot start $prefix/libexec/tilesmith/tilesmith-worker" api/tune_layers "$layers" no-worker
