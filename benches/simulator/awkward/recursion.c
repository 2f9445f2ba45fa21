// A recursive function, whose depth differs from lane to lane.
#include "../harness.h"

static int count;
static int *results;

static int ways(int steps) {
  return steps < 2 ? 1 : ways(steps - 1) + ways(steps - 2);
}

static void set_up(int large) {
  count = large ? 1 << 14 : 1 << 10;
  RANDOM_ARRAY(results, count, 0);
#pragma omp target enter data map(to : results[ : count])
}

static void kernel(void) {
  int n = count, *out = results;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    out[i] = ways(10 + i % 5);
}

static double checksum(void) {
#pragma omp target update from(results[ : count])
  RETURN_WEIGHTED_SUM(results, count);
}
