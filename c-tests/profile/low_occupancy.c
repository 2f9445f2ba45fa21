#include "patterns.h"

// The buffer has room for far larger teams than are launched.
void low_occupancy(const float *in, float *out) {
#pragma omp target teams num_teams(N) thread_limit(N)
  {
    float buffer[60 * N];
#pragma omp allocate(buffer) allocator(omp_pteam_mem_alloc)
#pragma omp parallel
    {
      int thread = omp_get_thread_num(), i = omp_get_team_num() * N + thread;
      buffer[thread] = in[i];
#pragma omp barrier
      out[i] = buffer[N - 1 - thread];
    }
  }
}

void low_occupancy_corrected(const float *in, float *out) {
#pragma omp target teams num_teams(N) thread_limit(N)
  {
    float buffer[N];
#pragma omp allocate(buffer) allocator(omp_pteam_mem_alloc)
#pragma omp parallel
    {
      int thread = omp_get_thread_num(), i = omp_get_team_num() * N + thread;
      buffer[thread] = in[i];
#pragma omp barrier
      out[i] = buffer[N - 1 - thread];
    }
  }
}
