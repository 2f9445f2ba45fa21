// Loads through an array of random indices.
#include "../harness.h"

static int count;
static int *indices;
static double *gathered, *table;

static void set_up(int large) {
  count = large ? 1 << 21 : 1 << 18;
  RANDOM_ARRAY(indices, count, next_random() % count);
  RANDOM_ARRAY(gathered, count, 0);
  RANDOM_ARRAY(table, count, UNIT_RANDOM);
#pragma omp target enter data map(to : indices[ : count], gathered[ : count], table[ : count])
}

static void kernel(void) {
  int n = count, *index = indices;
  double *out = gathered, *in = table;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    out[i] = in[index[i]];
}

static double checksum(void) {
#pragma omp target update from(gathered[ : count])
  RETURN_WEIGHTED_SUM(gathered, count);
}
