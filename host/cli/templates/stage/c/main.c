// A program stage: counts the words in the files of $INPUT, and writes that to $OUTPUT.

#include <ctype.h>
#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCKED = 75, FAULT = 126 };

static _Noreturn void fail(const char *what) {
  perror(what);
  exit(FAULT);
}

static long count_words(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) {
    fail(path);
  }
  long words = 0;
  bool in_word = false;
  for (int c = getc(file); c != EOF; c = getc(file)) {
    words += !in_word && !isspace(c);
    in_word = !isspace(c);
  }
  fclose(file);
  return words;
}

int main(int argc, char **argv) {
  const char *input = getenv("INPUT");
  DIR *folder = input && chdir(input) == 0 ? opendir(".") : NULL;
  if (!folder) {
    fail("$INPUT");
  }
  long words = 0;
  for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
    words += entry->d_type == DT_REG ? count_words(entry->d_name) : 0;
  }
  closedir(folder);
  if (words == 0) {
    puts("The input has no words.");
    return BLOCKED;
  }
  FILE *output = argc > 1 ? fopen(argv[1], "w") : NULL;
  if (!output || fprintf(output, "words: %ld\n", words) < 0 || fclose(output) != 0) {
    fail("$OUTPUT");
  }
  return 0;
}
