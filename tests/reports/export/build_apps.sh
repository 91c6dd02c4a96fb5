#!/usr/bin/env bash
# Builds the programs that need an export into BUILD/export-apps.
#   build_apps.sh BUILD
set -euo pipefail
"$(dirname "$0")/configure_apps.sh" "$1" "$1/export-apps"
cmake --build "$1/export-apps/build"
