#!/usr/bin/env bash
# Configures the programs that need an export, against one from the test device, into WORK/build.
#   configure_apps.sh BUILD WORK
set -euo pipefail
build=$(realpath "$1")
work=$(realpath -m "$2")
cd "$(dirname "$0")/../../.."

export TILESMITH_WORKER=$build/tests/test_worker TILESMITH_CACHE_DIR=$build/tests/cache
rm -rf "$work/run" "$work/fashion-run" "$work/sgd-run"
"$build/bin/tilesmith" tune examples/app/layers.toml --out "$work/run" --max-trials 1
"$build/bin/tilesmith" export "$work/run" --out "$work/layers"
"$build/bin/tilesmith" tune examples/fashion-mnist/layers.toml --out "$work/fashion-run" --max-trials 1
"$build/bin/tilesmith" export "$work/fashion-run" --out "$work/fashion"
"$build/bin/tilesmith" tune examples/fashion-mnist/training/step.toml --out "$work/sgd-run" --max-trials 1
"$build/bin/tilesmith" export "$work/sgd-run" --out "$work/sgd"
cmake -S tests/reports/export/all_apps -B "$work/build" -GNinja -DEXPORT_DIR="$work/layers" -DFASHION_DIR="$work/fashion" -DSGD_DIR="$work/sgd" -DCMAKE_BUILD_TYPE=Debug
