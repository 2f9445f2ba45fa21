// The simulator's montecarlo with its loop written out by hand, which leaves little but the loop's body.
#include "../../simulator/harness.h"

static int streams;
static long result;

static void set_up(int large) { streams = large ? 200000 : 10000; }

static void kernel(void) {
  int n = streams;
  long inside = 0;
#pragma omp target teams reduction(+ : inside)
#pragma omp parallel reduction(+ : inside)
  for (int i = omp_get_team_num() * omp_get_num_threads() + omp_get_thread_num(); i < n;
       i += omp_get_num_teams() * omp_get_num_threads()) {
    uint64_t state = i;
    for (int draw = 0; draw < 50; draw++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      uint64_t bits = (state ^ state >> 29) * 0xbf58476d1ce4e5b9u;
      double x = (bits >> 40) / 0x1p24, y = (bits >> 16 & 0xffffff) / 0x1p24;
      inside += x * x + y * y < 1;
    }
  }
  result = inside;
}

static double checksum(void) { return result; }
