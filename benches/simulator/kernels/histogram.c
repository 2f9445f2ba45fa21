// Counts random values with atomic additions.
#include "../harness.h"

enum { BINS = 1024 };
static int count;
static unsigned *samples, *bins;

static void set_up(int large) {
  count = large ? 1 << 22 : 1 << 18;
  RANDOM_ARRAY(samples, count, next_random());
  RANDOM_ARRAY(bins, BINS, 0);
#pragma omp target enter data map(to : samples[ : count], bins[ : BINS])
}

static void kernel(void) {
  int n = count;
  unsigned *in = samples, *out = bins;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    out[in[i] % BINS]++;
  }
}

static double checksum(void) {
#pragma omp target update from(bins[ : BINS])
  RETURN_WEIGHTED_SUM(bins, BINS);
}
