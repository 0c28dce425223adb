#!/bin/sh
jq -r '
  "---",
  "requests: \([.paths[].requests] | add)",
  "errors: \([.paths[].errors] | add)",
  "---",
  "",
  "| Path | Requests | Server errors | Bytes |",
  "|---|--:|--:|--:|",
  (.paths | sort_by(-.requests) | .[:20][]
    | "| `\(.path | gsub("[`|]"; "?"))` | \(.requests) | \(.errors) | \(.bytes) |")
' "$INPUT/parse.json" >"$OUTPUT"
