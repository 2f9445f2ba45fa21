// Adds weights to eight doubles with `omp atomic`, which becomes a compare-and-swap loop.
#include "../harness.h"

enum { BINS = 8 };
static int count;
static unsigned *samples;
static double *bins;

static void set_up(int large) {
  count = large ? 1 << 20 : 1 << 15;
  RANDOM_ARRAY(samples, count, next_random());
  RANDOM_ARRAY(bins, BINS, 0);
#pragma omp target enter data map(to : samples[ : count], bins[ : BINS])
}

static void kernel(void) {
  int n = count;
  unsigned *in = samples;
  double *out = bins;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    double weight = (in[i] >> 20) / 64.0;
#pragma omp atomic
    out[in[i] % BINS] += weight;
  }
}

static double checksum(void) {
#pragma omp target update from(bins[ : BINS])
  RETURN_WEIGHTED_SUM(bins, BINS);
}
