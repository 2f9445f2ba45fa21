// The same sum with a dist_schedule, which makes each team reduce after every chunk.
#include "../rows.h"

static void kernel(void) {
  int n = rows * columns;
  double *a = matrix, sum = 0;
#pragma omp target teams distribute parallel for dist_schedule(static, 256) reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += a[i];
  results[0] = sum;
#pragma omp target update to(results[ : 1])
}
