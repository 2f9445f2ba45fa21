// puts, fputs, putchar and fprintf write to the stream that they name.
#include "check.h"
#include <string.h>
#include <unistd.h>

static void complain(int number) { fprintf(stderr, "from a function %d\n", number); }

// Sends what is written to a descriptor to a new file instead.
static FILE *capture(int descriptor) {
  FILE *file = tmpfile();
  dup2(fileno(file), descriptor);
  return file;
}

static int holds(FILE *file, const char *expected) {
  char text[200] = "";
  return pread(fileno(file), text, sizeof text - 1, 0) > 0 && strcmp(text, expected) == 0;
}

int main(void) {
  int output = dup(STDOUT_FILENO), errors = dup(STDERR_FILENO);
  // Anything that the runtimes say as they start stays out of the files.
#pragma omp target map(ran_on_device)
  MARK_DEVICE();
  FILE *captured_output = capture(STDOUT_FILENO), *captured_errors = capture(STDERR_FILENO);
#pragma omp target
  {
    puts("100% a line");
    fprintf(stdout, "%d %.1f %s", 1, 2.5, "three");
    putchar('\n');
    fputs("no newline, ", stderr);
    fprintf(stderr, "%ld\n", 1L << 40);
    complain(7);
  }
  fflush(stdout);
  dup2(output, STDOUT_FILENO), dup2(errors, STDERR_FILENO);
  CHECK(holds(captured_output, "100% a line\n1 2.5 three\n"));
  CHECK(holds(captured_errors, "no newline, 1099511627776\nfrom a function 7\n"));
  return finish();
}
