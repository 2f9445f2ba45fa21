// The sum of all elements: 2^24 doubles at the large size.
#include "../rows.h"

static void kernel(void) {
  int n = rows * columns;
  double *a = matrix, sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += a[i];
  results[0] = sum;
#pragma omp target update to(results[ : 1])
}
