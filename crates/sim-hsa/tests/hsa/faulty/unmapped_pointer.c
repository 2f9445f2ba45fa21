/* What `samples` points at is never mapped. */
#include <stdlib.h>

int main(void) {
  float *samples = calloc(100, sizeof *samples);
#pragma omp target IF_FIXED(map(samples[0 : 100]))
  samples[7] = 1;
}
