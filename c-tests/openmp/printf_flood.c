// More output than the ring holds, in strings too long for a record: each is cut, and none is lost.
#include "check.h"
#include <string.h>
#include <unistd.h>

enum { LINES = 320, LENGTH = 20000 };
static char text[LENGTH + 1], line[2 * LENGTH];

int main(void) {
  FILE *captured = tmpfile();
  int terminal = dup(STDOUT_FILENO), lines = 0;
  dup2(fileno(captured), STDOUT_FILENO);
  memset(text, 'x', LENGTH);
#pragma omp target teams distribute parallel for map(to : text) map(ran_on_device)
  for (int i = 0; i < LINES; i++)
    printf("%s %d\n", text, 7), MARK_DEVICE();
  fflush(stdout);
  dup2(terminal, STDOUT_FILENO);

  rewind(captured);
  for (; fgets(line, sizeof line, captured); lines++) {
    size_t kept = strspn(line, "x");
    CHECK(kept > 16000 && kept < LENGTH && strcmp(line + kept, " 7\n") == 0);
  }
  CHECK(lines == LINES);
  return finish();
}
