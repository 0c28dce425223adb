#!/bin/sh
# The commits since the last tag before HEAD, or all of them if there is none.
set -e
range=HEAD
if tag=$(git describe --tags --abbrev=0 HEAD^ 2> /dev/null); then
  range="$tag..HEAD"
fi
git log --no-merges --reverse --format='%h %s' "$range" > "$OUTPUT"
