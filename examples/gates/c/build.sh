#!/bin/sh
# Builds gate.wasm. It needs clang, lld and wasi-libc; with wasi-sdk, set WASI_SDK_PATH.
set -eu
cd "$(dirname "$0")"
if [ -n "${WASI_SDK_PATH:-}" ]; then
  set -- "$WASI_SDK_PATH/bin/clang" --target=wasm32-wasip1
else
  set -- clang --target=wasm32-wasi --sysroot="${WASI_SYSROOT:-/usr}"
fi
"$@" -O2 -Wall -Wextra -Wl,--strip-all -o gate.wasm ./*.c
