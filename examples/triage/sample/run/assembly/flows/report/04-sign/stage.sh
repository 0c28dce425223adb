#!/bin/sh
{
  cat "$INPUT/polish.txt"
  printf '\nThe support team\n'
} >"$OUTPUT"
