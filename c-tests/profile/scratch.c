#include "patterns.h"

void scratch(const float *in, float *out) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++) {
    float multiples[64];
    for (int k = 0; k < 64; k++)
      multiples[k] = k * in[i];
    out[i] = multiples[(int)in[i]];
  }
}

void scratch_corrected(const float *in, float *out) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = (int)in[i] * in[i];
}
