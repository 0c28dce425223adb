#!/bin/sh
got=$(sh slug.sh 'Hello World')
[ "$got" = hello-world ] || { echo "FAIL: wanted hello-world, got $got"; exit 1; }
