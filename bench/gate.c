// Passes a file that starts with "ok". It is built twice: for WASI, and natively for the peer.
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
  char start[3] = {0};
  FILE *output = count > 1 ? fopen(arguments[1], "r") : NULL;
  return !output || fread(start, 1, 2, output) != 2 || strcmp(start, "ok") != 0;
}
