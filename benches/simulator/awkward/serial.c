// A loop in a plain `target`, which one thread runs: it counts bytes, and keeps a running sum.
#include "../harness.h"

static int count;
static unsigned char *text;
static unsigned *totals;

static void set_up(int large) {
  count = large ? 1 << 22 : 1 << 16;
  RANDOM_ARRAY(text, count, next_random());
  RANDOM_ARRAY(totals, count, 0);
#pragma omp target enter data map(to : text[ : count], totals[ : count])
}

static void kernel(void) {
  int n = count;
  unsigned char *in = text;
  unsigned *out = totals;
#pragma omp target
  {
    unsigned seen[256] = {0};
    for (int i = 1; i < n; i++)
      out[i] = out[i - 1] + ++seen[in[i]];
  }
}

static double checksum(void) {
#pragma omp target update from(totals[ : count])
  RETURN_WEIGHTED_SUM(totals, count);
}
