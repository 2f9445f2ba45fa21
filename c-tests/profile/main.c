// Usage: patterns NAME [then-die]
// Runs a pattern's two versions, and fails unless they agree.
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "patterns.h"

static float in[COUNT], slow_out[COUNT], corrected_out[COUNT];

static void run(Version *version, float *out) {
#pragma omp target data map(to : in) map(tofrom : out[ : COUNT])
  version(in, out);
}

int main(int argc, char **argv) {
  for (int i = 0; i < COUNT; i++)
    in[i] = 1 + i % 7;
#define RUN(name)                                                              \
  if (argc >= 2 && !strcmp(argv[1], #name))                                    \
    run(name, slow_out), run(name##_corrected, corrected_out);
  PATTERNS(RUN)
  if (argc == 3)
    raise(SIGTERM);
  if (slow_out[0] != 0 && !memcmp(slow_out, corrected_out, sizeof slow_out))
    return 0;
  puts("the versions disagree");
  return 1;
}
