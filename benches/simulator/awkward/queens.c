// Counts the ways to place queens by backtracking. Each iteration has its own first three rows.
#include "../harness.h"

enum { MAX_SIDE = 16, GIVEN = 3 };
static int side, count;
static int *solutions;

static void set_up(int large) {
  side = large ? 12 : 9;
  count = side * side * side;
  RANDOM_ARRAY(solutions, count, 0);
#pragma omp target enter data map(to : solutions[ : count])
}

static void kernel(void) {
  int n = side, starts = count, *out = solutions;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < starts; i++) {
    unsigned columns[MAX_SIDE], left[MAX_SIDE], right[MAX_SIDE], untried[MAX_SIDE];
    unsigned given[GIVEN] = {1u << i % n, 1u << i / n % n, 1u << i / n / n};
    int row = 0, found = 0;
    columns[0] = left[0] = right[0] = 0;
    untried[0] = given[0];
    while (row >= 0) {
      if (!untried[row]) {
        row--;
        continue;
      }
      unsigned queen = untried[row] & -untried[row];
      untried[row] ^= queen;
      if (row == n - 1) {
        found++;
        continue;
      }
      columns[row + 1] = columns[row] | queen;
      left[row + 1] = (left[row] | queen) << 1;
      right[row + 1] = (right[row] | queen) >> 1;
      row++;
      untried[row] = ~(columns[row] | left[row] | right[row]) &
                     (row < GIVEN ? given[row] : (1u << n) - 1);
    }
    out[i] = found;
  }
}

static double checksum(void) {
#pragma omp target update from(solutions[ : count])
  RETURN_WEIGHTED_SUM(solutions, count);
}
