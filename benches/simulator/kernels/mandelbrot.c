// Escape times in single precision: a float loop that each lane leaves at its own time.
#include "../harness.h"

// Escape times are chaotic, so the host and the device must round alike.
#pragma clang fp contract(off)

static int side, count;
static int *times;

static void set_up(int large) {
  side = large ? 640 : 160;
  count = side * side;
  RANDOM_ARRAY(times, count, 0);
#pragma omp target enter data map(to : times[ : count])
}

static void kernel(void) {
  int n = side, *out = times;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n * n; i++) {
    float a = 3.0f * (i % n) / n - 2, b = 3.0f * (i / n) / n - 1.5f, x = 0, y = 0;
    int time = 0;
    for (; time < 100 && x * x + y * y < 4; time++) {
      float next = x * x - y * y + a;
      y = 2 * x * y + b;
      x = next;
    }
    out[i] = time;
  }
}

static double checksum(void) {
#pragma omp target update from(times[ : count])
  RETURN_WEIGHTED_SUM(times, count);
}
