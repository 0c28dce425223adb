#!/bin/sh
# Builds gate.wasm. It needs Rust, and `rustup target add wasm32-wasip2`.
set -eu
cd "$(dirname "$0")"
target=${CARGO_TARGET_DIR:-target}
cargo build --release --target wasm32-wasip2 --target-dir "$target"
cp "$target/wasm32-wasip2/release/gate.wasm" .
