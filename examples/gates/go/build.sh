#!/bin/sh
# Builds gate.wasm. It needs Go 1.21 or later.
set -eu
cd "$(dirname "$0")"
GOOS=wasip1 GOARCH=wasm go build -trimpath -ldflags=-s -o gate.wasm .
