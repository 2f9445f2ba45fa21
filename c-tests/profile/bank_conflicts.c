#include "patterns.h"

// Each team reverses its elements through a tile, which it walks by columns.
void bank_conflicts(const float *in, float *out) {
#pragma omp target teams num_teams(N) thread_limit(N)
  {
    float tile[32][32];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel
    {
      int thread = omp_get_thread_num(), i = omp_get_team_num() * N + thread;
      tile[thread % 32][thread / 32] = in[i];
#pragma omp barrier
      out[i] = tile[31 - thread % 32][7 - thread / 32];
    }
  }
}

void bank_conflicts_corrected(const float *in, float *out) {
#pragma omp target teams num_teams(N) thread_limit(N)
  {
    float tile[32][32 + 1];
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel
    {
      int thread = omp_get_thread_num(), i = omp_get_team_num() * N + thread;
      tile[thread % 32][thread / 32] = in[i];
#pragma omp barrier
      out[i] = tile[31 - thread % 32][7 - thread / 32];
    }
  }
}
