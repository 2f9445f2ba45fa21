// A kernel that stays in generic mode, with a barrier in its parallel region.
#include "../rows.h"

static void kernel(void) {
  int m = rows, n = columns;
  double *a = matrix, *out = results;
#pragma omp target teams distribute
  for (int row = 0; row < m; row++) {
    double factor = row % 5 + 1;
    // The optimiser cannot tell what this does, so it leaves it to one thread.
    __asm__ volatile("" ::: "memory");
#pragma omp parallel
    {
#pragma omp for
      for (int i = 0; i < n / 2; i++)
        a[row * n + i] = a[row * n + n - 1 - i] * factor;
#pragma omp single
      out[row] = a[row * n] + a[row * n + n / 2 - 1];
    }
  }
}
