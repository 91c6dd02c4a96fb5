#!/usr/bin/env bash
# CPack's archive works wherever it is unpacked, and find_package gets the three targets from it.
source "$(dirname "$0")/common.sh"

cpack --config "$build_dir/CPackConfig.cmake" -B "$scratch/packed"
mkdir "$prefix"
tar -xzf "$scratch"/packed/tilesmith-*.tar.gz -C "$prefix" --strip-components=1
expect_working_program "$prefix"

configure() { cmake -S "$source_dir/tests/package/finder" -B finder -DCMAKE_PREFIX_PATH="$prefix" "$@"; }
expect 1 'compatible with requested version "99"' configure -DWANTED=99
configure -DWANTED=0.1
expect 0 "$prefix/lib/tilesmith/plugins/gemm.so" cmake --build finder --target list_plugins
