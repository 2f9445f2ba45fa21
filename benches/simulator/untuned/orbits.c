// Solves Kepler's equation by Newton's method, with sines and cosines of doubles.
#include "../harness.h"

static int count;
static double *means, *anomalies;

static void set_up(int large) {
  count = large ? 1 << 17 : 1 << 13;
  RANDOM_ARRAY(means, count, 6 * UNIT_RANDOM);
  RANDOM_ARRAY(anomalies, count, 0);
#pragma omp target enter data map(to : means[ : count], anomalies[ : count])
}

static void kernel(void) {
  int n = count;
  double *mean = means, *out = anomalies;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    double eccentricity = i % 80 / 100.0, angle = M_PI, change;
    do {
      change = (angle - eccentricity * sin(angle) - mean[i]) / (1 - eccentricity * cos(angle));
      angle -= change;
    } while (fabs(change) > 1e-12);
    out[i] = angle;
  }
}

static double checksum(void) {
#pragma omp target update from(anomalies[ : count])
  RETURN_WEIGHTED_SUM(anomalies, count);
}
