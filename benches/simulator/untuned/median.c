// The median of a window of samples, by an insertion sort in a private array.
#include "../harness.h"

static int count, window = 21;
static int *samples, *medians;

static void set_up(int large) {
  count = large ? 1 << 16 : 1 << 12;
  RANDOM_ARRAY(samples, count + window, next_random() % 10000);
  RANDOM_ARRAY(medians, count, 0);
#pragma omp target enter data map(to : samples[ : count + window], medians[ : count])
}

static void kernel(void) {
  int n = count, width = window, *in = samples, *out = medians;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    int sorted[64];
    for (int j = 0; j < width; j++) {
      int k = j, value = in[i + j];
      for (; k > 0 && sorted[k - 1] > value; k--)
        sorted[k] = sorted[k - 1];
      sorted[k] = value;
    }
    out[i] = sorted[width / 2];
  }
}

static double checksum(void) {
#pragma omp target update from(medians[ : count])
  RETURN_WEIGHTED_SUM(medians, count);
}
