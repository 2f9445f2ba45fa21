// Transposes a square matrix.
#include "../harness.h"

static int side, count;
static float *source, *transposed;

static void set_up(int large) {
  side = large ? 2000 : 500;
  count = side * side;
  RANDOM_ARRAY(source, count, UNIT_RANDOM);
  RANDOM_ARRAY(transposed, count, 0);
#pragma omp target enter data map(to : source[ : count], transposed[ : count])
}

static void kernel(void) {
  int n = side;
  float *in = source, *out = transposed;
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      out[j * n + i] = in[i * n + j];
}

static double checksum(void) {
#pragma omp target update from(transposed[ : count])
  RETURN_WEIGHTED_SUM(transposed, count);
}
