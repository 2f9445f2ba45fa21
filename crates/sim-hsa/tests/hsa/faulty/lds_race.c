/* A barrier is missing between filling the team's tile and reading it backwards. */
#include <omp.h>

int main(void) {
  int reversed[128];
#pragma omp target teams num_teams(1) thread_limit(128) map(from : reversed)
  {
    static int tile[128] __attribute__((loader_uninitialized));
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)
#pragma omp parallel num_threads(128)
    {
      int me = omp_get_thread_num();
      tile[me] = me;
      IF_FIXED(_Pragma("omp barrier"))
      reversed[me] = tile[127 - me];
    }
  }
}
