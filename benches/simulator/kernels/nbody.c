// Gravity, with a division and a square root for each pair. The small case is all pairs. The large
// one has enough bodies to fill a GPU, and is cut short after the first sources.
#include "../harness.h"

static int bodies, sources;
static double *position, *force;

static void set_up(int large) {
  bodies = large ? 1 << 17 : 512;
  sources = large ? 64 : bodies;
  RANDOM_ARRAY(position, 3 * bodies, UNIT_RANDOM);
  RANDOM_ARRAY(force, 3 * bodies, 0);
#pragma omp target enter data map(to : position[ : 3 * bodies], force[ : 3 * bodies])
}

static void kernel(void) {
  int n = bodies, m = sources;
  double *p = position, *f = force;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    double fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < m; j++) {
      double dx = p[3 * j] - p[3 * i];
      double dy = p[3 * j + 1] - p[3 * i + 1];
      double dz = p[3 * j + 2] - p[3 * i + 2];
      double square = dx * dx + dy * dy + dz * dz + 0.01;
      double scale = 1 / (square * sqrt(square));
      fx += dx * scale;
      fy += dy * scale;
      fz += dz * scale;
    }
    f[3 * i] = fx;
    f[3 * i + 1] = fy;
    f[3 * i + 2] = fz;
  }
}

static double checksum(void) {
#pragma omp target update from(force[ : 3 * bodies])
  RETURN_WEIGHTED_SUM(force, 3 * bodies);
}
