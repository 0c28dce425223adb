// What jq needs of the sandbox that WASI's libc does not give it.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "jq.h"

// The shell takes this exit code as a fault, and never as a verdict.
enum { CANNOT_RUN = 126 };

int __real_jq_compile_args(jq_state *jq, const char *program, jv arguments);
struct tm *__real_localtime_r(const time_t *time, struct tm *parts);

__attribute__((constructor)) static void enter_working_directory(void) {
  const char *folder = getenv("PWD");
  if (folder != NULL) {
    // If the folder has gone, only a relative path fails.
    (void)chdir(folder);
  }
}

// Only modules use this, and jq then keeps the path as it is.
char *realpath(const char *path, char *resolved) {
  (void)path;
  (void)resolved;
  return NULL;
}

// A program that does not compile has checked nothing.
int __wrap_jq_compile_args(jq_state *jq, const char *program, jv arguments) {
  if (!__real_jq_compile_args(jq, program, arguments)) {
    exit(CANNOT_RUN);
  }
  return 1;
}

struct tm *__wrap_localtime_r(const time_t *time, struct tm *parts) {
  const char *zone = getenv("TZ");
  if (zone != NULL && *zone != '\0' && strcmp(zone, "UTC") != 0) {
    fputs("jq: the sandbox's jq knows no time zone but UTC\n", stderr);
    exit(CANNOT_RUN);
  }
  return __real_localtime_r(time, parts);
}
