// The passes of a fast Fourier transform on complex doubles, each pass a kernel.
#include "../harness.h"

struct number {
  double real, imaginary;
};
static int count;
static struct number *points, *turns;
static double *parts;

static void set_up(int large) {
  count = large ? 1 << 19 : 1 << 15;
  RANDOM_ARRAY(points, count, ((struct number){UNIT_RANDOM, UNIT_RANDOM}));
  RANDOM_ARRAY(turns, count, ((struct number){cos(M_PI * i / count), sin(M_PI * i / count)}));
  parts = &points->real;
#pragma omp target enter data map(to : points[ : count], turns[ : count])
}

static void kernel(void) {
  int n = count;
  struct number *x = points, *turn = turns;
  for (int half = 1; half < n; half *= 2) {
    int step = n / half;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < n / 2; i++) {
      int k = i & (half - 1), at = 2 * i - k;
      struct number a = x[at], b = x[at + half], w = turn[k * step];
      double real = w.real * b.real - w.imaginary * b.imaginary;
      double imaginary = w.real * b.imaginary + w.imaginary * b.real;
      x[at] = (struct number){M_SQRT1_2 * (a.real + real), M_SQRT1_2 * (a.imaginary + imaginary)};
      x[at + half] = (struct number){M_SQRT1_2 * (a.real - real), M_SQRT1_2 * (a.imaginary - imaginary)};
    }
  }
}

static double checksum(void) {
#pragma omp target update from(parts[ : 2 * count])
  RETURN_WEIGHTED_SUM(parts, 2 * count);
}
