#!/usr/bin/env bash
# examples/plugin builds against the installed header, loads, and compiles its kernels.
source "$(dirname "$0")/common.sh"

install_and_move
build_example plugin
tilesmith=$prefix/bin/tilesmith
config=$source_dir/examples/plugin/rms_norm.toml

expect 0 "$PWD/plugin/rms_norm.so" "$tilesmith" plugins --plugin-dir plugin
expect 2 "--plugin-dir" "$tilesmith" check "$config"
for arch in sm_80 sm_90a; do
  "$tilesmith" check "$config" --plugin-dir plugin --arch $arch --compile 1 --json >checked
  [[ $(grep -c '"compiled": 1,' checked) -eq 4 ]] || fail "not every problem compiled: $(<checked)"
done

sed 's/^eps = .*/eps = 0/' "$config" >zero.toml
expect 2 "eps: a row of zeros" env TILESMITH_PLUGIN_PATH=plugin "$tilesmith" check zero.toml

# The same plugin, built with the header of another ABI.
sed -i 's/^#define TILESMITH_ABI_MAJOR .*/#define TILESMITH_ABI_MAJOR 99/' "$prefix/include/tilesmith_plugin.h"
rm -r plugin
build_example plugin
expect 2 "rms_norm.so: built for plugin ABI 99" "$tilesmith" check "$config" --plugin-dir plugin

cp "$prefix/lib/libtilesmith.so" plugin/rms_norm.so
expect 2 "rms_norm.so: not a tilesmith plugin" "$tilesmith" check "$config" --plugin-dir plugin
cp "$config" plugin/rms_norm.so
expect 2 "rms_norm.so: cannot load this plugin" "$tilesmith" check "$config" --plugin-dir plugin
