#!/bin/sh
# Builds stage.wasm. It needs Python 3.10 or later, and installs componentize-py in .venv.
set -eu
cd "$(dirname "$0")"
export VIRTUAL_ENV="$PWD/.venv"
[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
.venv/bin/componentize-py --wit-path command.wit componentize app --output stage.wasm
