# shellcheck shell=bash
# Sourced by each test, whose arguments are the source and build trees. The test then runs in an empty folder,
# with none of tilesmith's variables but a cache of its own.
set -euo pipefail
source_dir=$1
build_dir=$2
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work"
cd "$scratch/work"
unset TILESMITH_WORKER TILESMITH_PLUGIN_PATH DESTDIR
export TILESMITH_CACHE_DIR=$scratch/cache

prefix="$scratch/moved prefix"
layers=$source_dir/examples/forward-layers.toml
recording=$source_dir/examples/forward-layers.t4.json.gz

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect CODE TEXT COMMAND...: the command exits with CODE, and prints TEXT.
expect() {
  local wanted=$1 text=$2 code=0 output
  shift 2
  output=$("$@" 2>&1) || code=$?
  [[ $code -eq $wanted && $output == *"$text"* ]] ||
    fail "$* should exit with $wanted and print '$text', but exited with $code and printed:"$'\n'"$output"
}

install_and_move() {
  cmake --install "$build_dir" --prefix "$scratch/first"
  mv "$scratch/first" "$prefix"
}

# build_example NAME [CMAKE ARGS]: builds a copy of examples/NAME against the package, into ./NAME.
build_example() {
  cp -r "$source_dir/examples/$1" "$scratch/$1"
  cmake -S "$scratch/$1" -B "$1" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_FLAGS="-Wall -Wextra -Werror" "${@:2}"
  cmake --build "$1"
  rm -r "${scratch:?}/$1"
}

# expect_working_program ROOT: ROOT/bin/tilesmith checks and replays, with the worker and plugins below ROOT.
expect_working_program() {
  local tilesmith=$1/bin/tilesmith worker=$1/libexec/tilesmith/tilesmith-worker
  for plugin in conv2d gemm mlp; do expect 0 "$1/lib/tilesmith/plugins/$plugin.so" "$tilesmith" plugins; done

  mv "$worker" "$worker.away"
  expect 1 "cannot start $worker" "$tilesmith" check "$layers" --only gemm --compile 1
  mv "$worker.away" "$worker"
  expect 0 '"compile_failed": 0' "$tilesmith" check "$layers" --only gemm --compile 1 --json

  expect 0 "Replayed from a recording" "$tilesmith" tune "$layers" --out run --replay "$recording"
  expect 0 classifier cat run/best.toml
}

# expect_working_api PROGRAM: the program of examples/api replays, and tells bad input from failure.
expect_working_api() {
  expect 0 "gemm: wgmma takes" "$1" "$layers" api-run "$recording"
  expect 0 classifier cat api-run/best.toml
  expect 2 "bad input: none.toml" "$1" none.toml api-run
  expect 1 "failed: " env CUDA_VISIBLE_DEVICES= "$1" "$layers" no-gpu
}
