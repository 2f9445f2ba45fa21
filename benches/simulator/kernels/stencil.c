// One five-point Jacobi sweep.
#include "../harness.h"

static int side, count;
static double *after, *before;

static void set_up(int large) {
  side = large ? 2048 : 512;
  count = side * side;
  RANDOM_ARRAY(after, count, 0);
  RANDOM_ARRAY(before, count, UNIT_RANDOM);
#pragma omp target enter data map(to : after[ : count], before[ : count])
}

static void kernel(void) {
  int n = side;
  double *out = after, *in = before;
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      out[i * n + j] =
          0.2 * (in[i * n + j] + in[i * n + j - 1] + in[i * n + j + 1] +
                 in[(i - 1) * n + j] + in[(i + 1) * n + j]);
}

static double checksum(void) {
#pragma omp target update from(after[ : count])
  RETURN_WEIGHTED_SUM(after, count);
}
