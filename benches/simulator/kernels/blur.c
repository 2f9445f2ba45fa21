// A 5 by 5 box filter over an image of bytes, with its edges repeated.
#include "../harness.h"

static int width, height, count;
static unsigned char *sharp, *blurred;

static void set_up(int large) {
  width = large ? 1920 : 320, height = large ? 1080 : 240;
  count = width * height;
  RANDOM_ARRAY(sharp, count, next_random());
  RANDOM_ARRAY(blurred, count, 0);
#pragma omp target enter data map(to : sharp[ : count], blurred[ : count])
}

#define CLAMP(value, end) ((value) < 0 ? 0 : (value) >= (end) ? (end) - 1 : (value))

static void kernel(void) {
  int w = width, h = height;
  unsigned char *in = sharp, *out = blurred;
#pragma omp target teams distribute parallel for collapse(2)
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      int sum = 0;
      for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
          sum += in[CLAMP(y + dy, h) * w + CLAMP(x + dx, w)];
      out[y * w + x] = sum / 25;
    }
}

static double checksum(void) {
#pragma omp target update from(blurred[ : count])
  RETURN_WEIGHTED_SUM(blurred, count);
}
