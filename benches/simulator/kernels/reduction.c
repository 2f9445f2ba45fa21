// A dot product through the reduction clause.
#include "../harness.h"

static int count;
static double *left, *right, result;

static void set_up(int large) {
  count = large ? 1 << 23 : 1 << 19;
  RANDOM_ARRAY(left, count, UNIT_RANDOM);
  RANDOM_ARRAY(right, count, UNIT_RANDOM);
#pragma omp target enter data map(to : left[ : count], right[ : count])
}

static void kernel(void) {
  int n = count;
  double *a = left, *b = right, sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += a[i] * b[i];
  result = sum;
}

static double checksum(void) { return result; }
