// Mixes eight tracks of 16-bit samples, with sums that saturate.
#include "../harness.h"

enum { TRACKS = 8 };
static int count;
static int16_t *tracks, *mix;

static void set_up(int large) {
  count = large ? 1 << 21 : 1 << 16;
  RANDOM_ARRAY(tracks, TRACKS * count, next_random());
  RANDOM_ARRAY(mix, count, 0);
#pragma omp target enter data map(to : tracks[ : TRACKS * count], mix[ : count])
}

static void kernel(void) {
  int n = count;
  int16_t *in = tracks, *out = mix;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) {
    int16_t level = 0;
    for (int track = 0; track < TRACKS; track++) {
      int sum = level + in[track * n + i];
      level = sum > INT16_MAX ? INT16_MAX : sum < INT16_MIN ? INT16_MIN : sum;
    }
    out[i] = level;
  }
}

static double checksum(void) {
#pragma omp target update from(mix[ : count])
  RETURN_WEIGHTED_SUM(mix, count);
}
