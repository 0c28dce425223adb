#!/bin/sh
# Every ticket in the request must be in the notes.
status=0
tickets=$(grep -ho '^[A-Z][A-Z]*-[0-9][0-9]*' "$INPUT"/request.*)
for ticket in $tickets; do
  if ! grep -qw "$ticket" "$1"; then
    echo "$ticket is missing. Add a line for it."
    status=1
  fi
done
exit $status
