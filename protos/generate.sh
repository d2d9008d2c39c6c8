#!/bin/sh
# Writes the Python stubs beside the contracts: of those named (bridge, oauth, ...), or of all.
set -eu
cd "$(dirname "$0")"
PATH="$PWD/../.venv/bin:$PATH"
[ $# -gt 0 ] || set -- '*'
for name; do
  python -m grpc_tools.protoc -I. --python_out=. --grpc_python_out=. \
    --mypy_out=quiet:. --mypy_grpc_out=quiet:. clawspan/v1/$name.proto
done
