// One step of a lattice Boltzmann fluid with nine velocities, on a grid that wraps around.
#include "../harness.h"

static int side, count;
static double *after, *before;

static void set_up(int large) {
  side = large ? 700 : 150;
  count = 9 * side * side;
  RANDOM_ARRAY(after, count, 0);
  RANDOM_ARRAY(before, count, 0.1 + UNIT_RANDOM / 100);
#pragma omp target enter data map(to : after[ : count], before[ : count])
}

static void kernel(void) {
  int n = side;
  double *out = after, *in = before;
#pragma omp target teams distribute parallel for collapse(2)
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      double f[9], density = 0, u = 0, v = 0;
      for (int k = 0; k < 9; k++) {
        int dx = k % 3 - 1, dy = k / 3 - 1;
        f[k] = in[(k * n + (y - dy + n) % n) * n + (x - dx + n) % n];
        density += f[k], u += dx * f[k], v += dy * f[k];
      }
      u /= density, v /= density;
      for (int k = 0; k < 9; k++) {
        int dx = k % 3 - 1, dy = k / 3 - 1;
        double along = 3 * (dx * u + dy * v), weight = (dx ? 1 : 4) * (dy ? 1 : 4) / 36.0;
        double rest = weight * density * (1 + along + along * along / 2 - 1.5 * (u * u + v * v));
        out[(k * n + y) * n + x] = f[k] + 1.2 * (rest - f[k]);
      }
    }
}

static double checksum(void) {
#pragma omp target update from(after[ : count])
  RETURN_WEIGHTED_SUM(after, count);
}
