#include <omp.h>
#include <stdio.h>

void greet_from_c(void) {
#pragma omp target
  printf("C on the GPU: %d\n", !omp_is_initial_device());
}
