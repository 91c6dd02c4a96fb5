#!/usr/bin/env bash
# Runs a test of this folder with the first Python that has its libraries, or skips it.
#   run.sh BUILD TEST
set -euo pipefail
TILESMITH_BUILD=$(realpath "$1")
export TILESMITH_BUILD
cd "$(dirname "$0")"

for python in python3 /usr/bin/python3; do
  if "$python" -c 'import jsonschema, tomllib' 2>/dev/null; then exec "$python" -B -m unittest -v "${@:2}"; fi
done
echo "needs Python 3.11 with jsonschema"
exit 77
