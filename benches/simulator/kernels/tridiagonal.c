// Many tridiagonal systems of 64 unknowns, one for each thread, by the Thomas algorithm.
#include "../harness.h"

enum { UNKNOWNS = 64 };
static int systems, count;
static double *diagonals, *right_sides, *factors, *solutions;

static void set_up(int large) {
  systems = large ? 50000 : 2000;
  count = systems * UNKNOWNS;
  RANDOM_ARRAY(diagonals, count, 4 + UNIT_RANDOM);
  RANDOM_ARRAY(right_sides, count, UNIT_RANDOM);
  RANDOM_ARRAY(factors, count, 0);
  RANDOM_ARRAY(solutions, count, 0);
#pragma omp target enter data map(to : diagonals[ : count], right_sides[ : count])
#pragma omp target enter data map(to : factors[ : count], solutions[ : count])
}

static void kernel(void) {
  int n = systems;
  double *diagonal = diagonals, *right = right_sides, *factor = factors, *x = solutions;
#pragma omp target teams distribute parallel for
  for (int system = 0; system < n; system++) {
    int first = system * UNKNOWNS, last = first + UNKNOWNS - 1;
    factor[first] = 1 / diagonal[first];
    x[first] = right[first] * factor[first];
    for (int i = first + 1; i <= last; i++) {
      factor[i] = 1 / (diagonal[i] - factor[i - 1]);
      x[i] = (right[i] - x[i - 1]) * factor[i];
    }
    for (int i = last - 1; i >= first; i--)
      x[i] -= factor[i] * x[i + 1];
  }
}

static double checksum(void) {
#pragma omp target update from(solutions[ : count])
  RETURN_WEIGHTED_SUM(solutions, count);
}
