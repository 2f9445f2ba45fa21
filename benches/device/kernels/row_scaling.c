// Serial code between parallel loops, which the optimiser turns into an SPMD kernel.
#include "../rows.h"

static void kernel(void) {
  int m = rows, n = columns;
  double *a = matrix, *out = results;
#pragma omp target teams distribute
  for (int row = 0; row < m; row++) {
    double factor = 1 / (1 + a[row * n]);
#pragma omp parallel for
    for (int i = 1; i < n; i++)
      a[row * n + i] *= factor;
    out[row] = a[row * n + 1] + a[row * n + n - 1];
  }
}
