// The loops of row_sums without the reduction, which shows how much of that kernel is the compiler's.
#include "../rows.h"

static void kernel(void) {
  int m = rows, n = columns;
  double *a = matrix, *out = results;
#pragma omp target teams distribute
  for (int row = 0; row < m; row++) {
#pragma omp parallel
    {
      double part = 0;
#pragma omp for nowait
      for (int i = 0; i < n; i++)
        part += a[row * n + i];
      if (part < 0)
        out[row] = part;
    }
    out[row] += 1;
  }
}
