// The textbook product of two square matrices.
#include "../harness.h"

static int side, count;
static double *product, *left, *right;

static void set_up(int large) {
  side = large ? 400 : 128;
  count = side * side;
  RANDOM_ARRAY(product, count, 0);
  RANDOM_ARRAY(left, count, UNIT_RANDOM);
  RANDOM_ARRAY(right, count, UNIT_RANDOM);
#pragma omp target enter data map(to : product[ : count], left[ : count], right[ : count])
}

static void kernel(void) {
  int n = side;
  double *c = product, *a = left, *b = right;
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++)
        sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static double checksum(void) {
#pragma omp target update from(product[ : count])
  RETURN_WEIGHTED_SUM(product, count);
}
