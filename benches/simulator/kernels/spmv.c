// A sparse matrix in compressed rows, of 4 to 19 entries each, times a vector.
#include "../harness.h"

static int rows;
static int *starts, *columns;
static double *values, *input, *output;

static void set_up(int large) {
  int entries = 0;
  rows = large ? 1 << 19 : 1 << 15;
  RANDOM_ARRAY(starts, rows + 1, i ? entries += 4 + next_random() % 16 : 0);
  RANDOM_ARRAY(columns, entries, (i / 12 + next_random() % 4096) % rows);
  RANDOM_ARRAY(values, entries, UNIT_RANDOM);
  RANDOM_ARRAY(input, rows, UNIT_RANDOM);
  RANDOM_ARRAY(output, rows, 0);
#pragma omp target enter data map(to : starts[ : rows + 1], columns[ : entries], values[ : entries])
#pragma omp target enter data map(to : input[ : rows], output[ : rows])
}

static void kernel(void) {
  int n = rows, *start = starts, *column = columns;
  double *a = values, *x = input, *y = output;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int k = start[i]; k < start[i + 1]; k++)
      sum += a[k] * x[column[k]];
    y[i] = sum;
  }
}

static double checksum(void) {
#pragma omp target update from(output[ : rows])
  RETURN_WEIGHTED_SUM(output, rows);
}
