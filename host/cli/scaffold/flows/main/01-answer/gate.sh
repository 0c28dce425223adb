#!/bin/sh
# $1 is the output. Exit 0 to pass it, or say what to fix and exit 1.
words=$(wc -w <"$1")
if [ "$words" -gt 50 ]; then
  echo "The answer has $words words. Cut it to 50."
  exit 1
fi
