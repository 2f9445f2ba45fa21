// A team for each row, with a reduction among its threads.
#include "../rows.h"

static void kernel(void) {
  int m = rows, n = columns;
  double *a = matrix, *out = results;
#pragma omp target teams distribute
  for (int row = 0; row < m; row++) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < n; i++)
      sum += a[row * n + i];
    out[row] = sum;
  }
}
