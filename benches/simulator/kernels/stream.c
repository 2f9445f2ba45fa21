// The STREAM triad.
#include "../harness.h"

static int count;
static double *sum, *left, *right;

static void set_up(int large) {
  count = large ? 1 << 22 : 1 << 18;
  RANDOM_ARRAY(sum, count, 0);
  RANDOM_ARRAY(left, count, UNIT_RANDOM);
  RANDOM_ARRAY(right, count, UNIT_RANDOM);
#pragma omp target enter data map(to : sum[ : count], left[ : count], right[ : count])
}

static void kernel(void) {
  int n = count;
  double *a = sum, *b = left, *c = right;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    a[i] = b[i] + 0.4 * c[i];
}

static double checksum(void) {
#pragma omp target update from(sum[ : count])
  RETURN_WEIGHTED_SUM(sum, count);
}
