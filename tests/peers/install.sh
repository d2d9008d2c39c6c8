#!/bin/sh
# Installs the real peers into the folder given, for CLAWSPAN_TEST_PEERS. Needs micromamba.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"
[ -x node/bin/node ] || micromamba create -y -q -p "$PWD/node" -c conda-forge nodejs=24
[ -x tools/bin/buf ] || micromamba create -y -q -p "$PWD/tools" -c conda-forge \
  buf grpcurl kubernetes-helm kubernetes-server kubernetes-client etcd
if ! cmp -s "$here/package.json" installed.json; then
  cp "$here/package.json" .
  PATH="$PWD/node/bin:$PATH" npm install --no-audit --no-fund --no-package-lock --loglevel=error
  cp package.json installed.json
fi
# Each Python peer has a venv of its own, since they need different releases of the MCP SDK.
while read -r requirement; do
  name=${requirement%%==*}
  [ "$(cat "python/$name/installed" 2>/dev/null)" != "$requirement" ] || continue
  python3 -m venv "python/$name"
  "python/$name/bin/pip" install -q --disable-pip-version-check "$requirement"
  ln -sf "$PWD/python/$name/bin/$name" tools/bin/
  echo "$requirement" >"python/$name/installed"
done <"$here/requirements.txt"
