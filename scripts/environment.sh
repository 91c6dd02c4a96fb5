# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout, and finds CUDA and what scripts/setup installed.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
deps=$PWD/.deps/build
lint_tools=$PWD/.deps/lint
PATH=$PATH:$lint_tools/bin

if [[ -d $deps/conda-meta ]]; then
  export PATH=$PATH:$deps/bin CMAKE_PREFIX_PATH=$deps${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  # CMake is only there if the system's is too old.
  [[ ! -x $deps/bin/cmake ]] || PATH=$deps/bin:$PATH
fi

nvcc=$(readlink -f "$(command -v nvcc)" || true)
for toolkit in "${CUDAToolkit_ROOT:-}" "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda "$deps"/targets/*; do
  [[ -n $toolkit && -f $toolkit/include/nvrtc.h ]] || continue
  [[ $(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3 }' "$toolkit/include/cuda.h") -ge 12080 ]] || continue
  export CUDAToolkit_ROOT=$toolkit
  break
done
