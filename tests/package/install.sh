#!/usr/bin/env bash
# An installation works after it is moved, and its library exports the API alone.
source "$(dirname "$0")/common.sh"

install_and_move
expect_working_program "$prefix"

[[ -e $prefix/lib/tilesmith/tracer.so ]] || fail "tracer.so was not installed"
[[ ! -e $build_dir/lib/tilesmith/hooks.so || -e $prefix/lib/tilesmith/hooks.so ]] || fail "hooks.so was not installed"
[[ ! -e $build_dir/lib/tilesmith/mpi.so || -e $prefix/lib/tilesmith/mpi.so ]] || fail "mpi.so was not installed"

if [[ -e $build_dir/tests/write_onnx ]]; then
  "$build_dir/tests/write_onnx" '<ir_version: 8, opset_import: ["" : 17]>
    g (float[4, 16] x, float[16, 8] w) => (float[4, 8] y) { y = MatMul(x, w) }' model.onnx
  expect 0 "Wrote model.toml" "$prefix/bin/tilesmith" import model.onnx --out model.toml
fi

ln -s "$prefix/bin/tilesmith" linked
expect 0 "$prefix/lib/tilesmith/plugins/gemm.so" ./linked plugins

if grep -rF -e "$source_dir" -e "$build_dir" -e "$scratch/first" "$prefix/lib/cmake"; then
  fail "the CMake package names a folder that it may outlive"
fi

nm --dynamic --defined-only --demangle "$prefix/lib/libtilesmith.so" >symbols
expect 0 "tilesmith::api::tune(" cat symbols
if grep -vE '^[0-9a-f]+ . ((typeinfo|typeinfo name|vtable) for )?tilesmith(::api::|_python_)' symbols; then
  fail "the library exports more than the API"
fi
