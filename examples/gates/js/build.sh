#!/bin/sh
# Builds gate.wasm. It needs Node.js 20 or later, and installs jco in node_modules.
set -eu
cd "$(dirname "$0")"
npm install --no-audit --no-fund

# world.wit names Lockgate's interfaces, and those of WASI, which come with jco.
rm -rf build
mkdir -p build/deps
cp world.wit build
cp -RL wit wit/agent node_modules/@bytecodealliance/jco/lib/wit/builtin/0.2.12/* build/deps
npx jco componentize main.js --wit build --bundle --disable fetch-event --out gate.wasm
