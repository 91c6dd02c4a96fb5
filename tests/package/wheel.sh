#!/usr/bin/env bash
# The wheel works in a new virtual environment, with NVRTC and the CUDA headers from NVIDIA's wheels.
source "$(dirname "$0")/common.sh"

if [[ $(realpath "$build_dir") != $(realpath "$source_dir/build") ]] || ! python3 -m venv env ||
  ! grep -q 'libnvrtc[.]so[.]13' "$build_dir/bin/tilesmith"; then
  echo "needs Python's venv, and a build in build/ with CUDA 13"
  exit 77
fi
env/bin/pip install --quiet "$source_dir"
package=$(env/bin/python -c 'import tilesmith; print(tilesmith.__path__[0])')

mapfile -t binaries < <(find "$package/native" -type f)
if ldd "${binaries[@]}" | grep -F -e 'not found' -e "$source_dir" -e /cuda; then
  fail "the wheel needs libraries that it does not bring"
fi
licenses=$(echo "$package"-*.dist-info/licenses/python/wheel/licenses)
for library in "$package"/native/lib/others/*; do
  name=${library##*/}
  expect 0 "\`${name%%[._-]*}\`" cat "$licenses/README.md"
done
grep -oP '(?<=\()[^()]+[.]txt' "$licenses/README.md" | (cd "$licenses" && xargs ls >/dev/null)
expect 0 "$package/native/lib/tilesmith/plugins/gemm.so" env/bin/tilesmith plugins

cat >k.cu <<'CU'
#include <cuda/std/array>
#include <mma.h>
static_assert(!__has_include(<cufft.h>), "these are the toolkit's headers");
__global__ void k(__half* y) { *y = cuda::std::array<__half, 1>{}[0]; }
CU
env/bin/tilesmith init k.cu
expect 0 '"compile_failed": 0' env/bin/tilesmith check "$layers" --only gemm --compile 1 --json

"$build_dir/tests/write_onnx" '<ir_version: 8, opset_import: ["" : 17]>
  g (float[4, 16] x) => (float[4, 16] y) { y = Softmax(x) }' model.onnx
env/bin/python - "$layers" "$recording" <<'PYTHON'
import sys
from importlib.metadata import entry_points

import tilesmith

assert tilesmith.check("k.toml", compile=1).passed and tilesmith.check("model.onnx", dtype="f16").passed
assert "classifier" in tilesmith.tune(sys.argv[1], "run", replay=sys.argv[2], only="classifier").names
assert entry_points(group="torch_dynamo_backends")["tilesmith"].value == "tilesmith.backend:backend"
PYTHON
