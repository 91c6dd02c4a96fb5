#!/usr/bin/env bash
# Runs a test of this folder with the first Python that has PyTorch, or skips it.
#   run.sh BUILD TEST
set -euo pipefail
TILESMITH_BUILD=$(realpath "$1")
export TILESMITH_BUILD PYTHONPATH=$TILESMITH_BUILD/python TILESMITH_CACHE_DIR=$TILESMITH_BUILD/tests/cache
cd "$(dirname "$0")"

pythons=(../../.deps/torch/bin/python3 python3)
[[ $2 != test_gpu* ]] || pythons=(python3)  # The setup's PyTorch has no CUDA.
for python in "${pythons[@]}"; do
  if "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null; then
    OMP_NUM_THREADS=1 exec "$python" -B -m unittest -v "${@:2}"
  fi
done
echo "needs PyTorch; scripts/setup test installs one for the CPU"
exit 77
