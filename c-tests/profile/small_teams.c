#include "patterns.h"

void small_teams(const float *in, float *out) {
#pragma omp target teams distribute parallel for thread_limit(16)
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}

void small_teams_corrected(const float *in, float *out) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}
