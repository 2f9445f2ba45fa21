#include "patterns.h"

void few_teams(const float *in, float *out) {
#pragma omp target parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}

void few_teams_corrected(const float *in, float *out) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}
