#include "patterns.h"

void atomic_contention(const float *in, float *out) {
  int sum = 0;
#pragma omp target teams distribute parallel for map(sum)
  for (int i = 0; i < COUNT; i++) {
#pragma omp atomic
    sum += (int)in[i];
  }
#pragma omp target
  out[0] = sum;
}

void atomic_contention_corrected(const float *in, float *out) {
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < COUNT; i++)
    sum += (int)in[i];
#pragma omp target
  out[0] = sum;
}
