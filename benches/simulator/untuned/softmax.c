// The softmax of short rows of floats. The result is rounded, since `expf` differs a little on the device.
#include "../harness.h"

enum { WIDTH = 16 };
static int rows, count;
static float *scores;
static int *percents;

static void set_up(int large) {
  rows = large ? 1 << 17 : 1 << 13;
  count = rows * WIDTH;
  RANDOM_ARRAY(scores, count, i % WIDTH * 5 % 7 - 0.25 * (i / WIDTH % 3));
  RANDOM_ARRAY(percents, count, 0);
#pragma omp target enter data map(to : scores[ : count], percents[ : count])
}

static void kernel(void) {
  int n = rows, *out = percents;
  float *in = scores;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    float *row = in + i * WIDTH, most = row[0], weights[WIDTH], total = 0;
    for (int j = 1; j < WIDTH; j++)
      most = fmaxf(most, row[j]);
    for (int j = 0; j < WIDTH; j++)
      total += weights[j] = expf(row[j] - most);
    for (int j = 0; j < WIDTH; j++)
      out[i * WIDTH + j] = 100 * weights[j] / total;
  }
}

static double checksum(void) {
#pragma omp target update from(percents[ : count])
  RETURN_WEIGHTED_SUM(percents, count);
}
