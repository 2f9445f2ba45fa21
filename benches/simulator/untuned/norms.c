// The sums of the rows of a matrix: a team for each row, with a reduction of its own.
#include "../harness.h"

static int rows, columns = 2000;
static float *matrix;
static double *norms;

static void set_up(int large) {
  rows = large ? 4000 : 250;
  RANDOM_ARRAY(matrix, rows * columns, UNIT_RANDOM - 0.5);
  RANDOM_ARRAY(norms, rows, 0);
#pragma omp target enter data map(to : matrix[ : rows * columns], norms[ : rows])
}

static void kernel(void) {
  int n = rows, m = columns;
  float *a = matrix;
  double *out = norms;
#pragma omp target teams distribute
  for (int i = 0; i < n; i++) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int j = 0; j < m; j++)
      sum += fabsf(a[i * m + j]);
    out[i] = sum;
  }
}

static double checksum(void) {
#pragma omp target update from(norms[ : rows])
  RETURN_WEIGHTED_SUM(norms, rows);
}
