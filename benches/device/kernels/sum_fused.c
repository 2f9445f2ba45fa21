// The same sum with the loop written out by hand, so that each team reduces once.
#include "../rows.h"

static void kernel(void) {
  int n = rows * columns;
  double *a = matrix, sum = 0;
#pragma omp target teams reduction(+ : sum)
#pragma omp parallel reduction(+ : sum)
  {
    int threads = omp_get_num_threads(), stride = omp_get_num_teams() * threads;
    for (int i = omp_get_team_num() * threads + omp_get_thread_num(); i < n; i += stride)
      sum += a[i];
  }
  results[0] = sum;
#pragma omp target update to(results[ : 1])
}
