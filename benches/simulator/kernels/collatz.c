// Collatz trajectories: an integer loop whose length differs from lane to lane.
#include "../harness.h"

static int count;
static int *lengths;

static void set_up(int large) {
  count = large ? 1 << 17 : 1 << 13;
  RANDOM_ARRAY(lengths, count, 0);
#pragma omp target enter data map(to : lengths[ : count])
}

static void kernel(void) {
  int n = count, *out = lengths;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    int steps = 0;
    for (uint64_t x = i + 1; x != 1; steps++)
      x = x % 2 ? 3 * x + 1 : x / 2;
    out[i] = steps;
  }
}

static double checksum(void) {
#pragma omp target update from(lengths[ : count])
  RETURN_WEIGHTED_SUM(lengths, count);
}
