#!/bin/sh
# Every commit of the release must be accounted for.
status=0
while read -r id subject; do
  if ! grep -qw "$id" "$1"; then
    echo "$id ($subject) is missing. Add a line for it."
    status=1
  fi
done < "$INPUT/log.txt"
exit $status
