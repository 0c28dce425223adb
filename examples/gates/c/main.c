// A gate: each path that the output cites in backticks must exist in $PWD.

#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PASS = 0, REJECT = 1, BLOCKED = 75, FAULT = 126 };

static int is_entry(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

// Whether it looks like src/main.c: relative, with a slash, and in plain characters.
static bool is_path(const char *span) {
  const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
  return span[0] != '/' && strchr(span, '/') && span[strspn(span, plain)] == '\0';
}

int main(int argc, char **argv) {
  const char *pwd = getenv("PWD");
  FILE *output = argc > 1 ? fopen(argv[1], "r") : NULL;
  struct dirent **entries = NULL;
  int count = pwd && chdir(pwd) == 0 ? scandir(".", &entries, is_entry, alphasort) : -1;
  if (!output || count < 0) {
    perror("The output or $PWD cannot be read");
    return FAULT;
  }
  if (count == 0) {
    puts("$PWD is empty. Share a directory with --in.");
    return BLOCKED;
  }

  int verdict = PASS;
  char *span = NULL;
  size_t capacity = 0;
  for (bool is_cited = false; getdelim(&span, &capacity, '`', output) > 0; is_cited = !is_cited) {
    struct stat found;
    span[strcspn(span, "`")] = '\0';
    if (is_cited && is_path(span) && stat(span, &found) != 0) {
      printf("`%s` does not exist. Correct it or take it out.\n", span);
      verdict = REJECT;
    }
  }
  return verdict;
}
