#!/bin/sh
for summary in "$INPUT"/*; do
  printf -- '- %s\n' "$(cat "$summary")"
done >"$OUTPUT"
