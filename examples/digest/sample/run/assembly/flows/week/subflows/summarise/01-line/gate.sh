#!/bin/sh
[ "$(grep -c . "$1")" -eq 1 ] || { echo "Write exactly one line."; exit 1; }
