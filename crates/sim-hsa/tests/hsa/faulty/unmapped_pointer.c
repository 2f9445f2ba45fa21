/* What `samples` points at is never mapped. */
#include <stdlib.h>

int main(void) {
  float *samples = calloc(100, sizeof *samples);
#pragma omp target
  samples[7] = 1;
}
