#include "patterns.h"

void scattered_access(const float *in, float *out) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int column = 0; column < N; column++)
    for (int row = 0; row < N; row++)
      out[row * N + column] = 2 * in[row * N + column];
}

void scattered_access_corrected(const float *in, float *out) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 0; row < N; row++)
    for (int column = 0; column < N; column++)
      out[row * N + column] = 2 * in[row * N + column];
}
