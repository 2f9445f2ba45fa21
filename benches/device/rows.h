// The data of this benchmark's own kernels: a matrix, and a result for each row.
#include "../simulator/harness.h"

static int rows, columns;
static double *matrix, *results;

static void set_up(int large) {
  rows = large ? 1 << 14 : 1 << 8, columns = 1 << 10;
  RANDOM_ARRAY(matrix, rows * columns, UNIT_RANDOM);
  RANDOM_ARRAY(results, rows, 0);
#pragma omp target enter data map(to : matrix[ : rows * columns], results[ : rows])
}

static double checksum(void) {
#pragma omp target update from(results[ : rows])
  RETURN_WEIGHTED_SUM(results, rows);
}
