// A loop with a dynamic schedule in each team.
#include "../rows.h"

static void kernel(void) {
  // LLVM 19 takes heap for each such loop and never returns it, so all rows would exhaust it.
  int m = rows / 16, n = columns;
  double *a = matrix, *out = results;
#pragma omp target teams distribute
  for (int row = 0; row < m; row++) {
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < n; i++)
      a[row * n + i] = a[row * n + i] * 0.5 + i;
    out[row] = a[row * n] + a[row * n + n - 1];
  }
}
