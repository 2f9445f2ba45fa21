#include "patterns.h"

// The callers start at the fixed point, 2, so that their results agree.
static float relax(float x, int steps) {
  for (int step = 0; step < steps; step++)
    x = x * 0.5f + 1;
  return x;
}

// One element in 32 needs many steps, and they are spread over all the waves.
void idle_lanes(const float *in, float *out) {
  int steps = 100;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = relax(2 + 0 * in[i], i % 32 == 0 ? steps : 0);
}

// The same number of elements need them, but these have been sorted to the front.
void idle_lanes_corrected(const float *in, float *out) {
  int steps = 100;
#pragma omp target teams distribute parallel for
  for (int i = 0; i < COUNT; i++)
    out[i] = relax(2 + 0 * in[i], i < COUNT / 32 ? steps : 0);
}
