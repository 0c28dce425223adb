#!/bin/sh
# One item for each paragraph. Items sort by id, so the ids all have two digits.
cat "$INPUT"/request.* | tr -d '\r' | jq -Rs '
  split("\n\n") | map(select(test("\\S"))) | to_entries
  | {notes: map({id: "note-\(.key + 10)", input: {text: .value}})}
' >"$OUTPUT"
