#include "patterns.h"

void one_thread(const float *in, float *out) {
#pragma omp target teams distribute num_teams(N)
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}

void one_thread_corrected(const float *in, float *out) {
#pragma omp target teams distribute parallel for num_teams(N)
  for (int i = 0; i < COUNT; i++)
    out[i] = 2 * in[i];
}
