// One generation of the Game of Life, on bytes, with edges that wrap.
#include "../harness.h"

static int side, count;
static unsigned char *before, *after;

static void set_up(int large) {
  side = large ? 1500 : 400;
  count = side * side;
  RANDOM_ARRAY(before, count, next_random() % 2);
  RANDOM_ARRAY(after, count, 0);
#pragma omp target enter data map(to : before[ : count], after[ : count])
}

static void kernel(void) {
  int n = side;
  unsigned char *in = before, *out = after;
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      int alive = 0;
      for (int y = i + n - 1; y <= i + n + 1; y++)
        for (int x = j + n - 1; x <= j + n + 1; x++)
          alive += in[y % n * n + x % n];
      out[i * n + j] = alive == 3 || (alive == 4 && in[i * n + j]);
    }
}

static double checksum(void) {
#pragma omp target update from(after[ : count])
  RETURN_WEIGHTED_SUM(after, count);
}
