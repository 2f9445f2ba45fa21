// OpenMP's allocators in device code.
#include "check.h"
#include <stdint.h>

int main(void) {
  int wrong = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(64) reduction(+ : wrong) map(ran_on_device)
  for (int i = 0; i < 128; i++) {
    omp_allocator_handle_t predefined[] = {omp_default_mem_alloc, omp_large_cap_mem_alloc, omp_high_bw_mem_alloc,
                                           omp_low_lat_mem_alloc, omp_cgroup_mem_alloc,    omp_pteam_mem_alloc,
                                           omp_thread_mem_alloc,  omp_null_allocator};
    int *numbers = omp_calloc(10, sizeof(int), predefined[i % 8]);
    wrong += numbers[9] != 0;
    numbers[9] = i;
    numbers = omp_realloc(numbers, 4000, omp_default_mem_alloc, predefined[i % 8]);
    wrong += numbers[9] != i;
    omp_free(numbers, omp_default_mem_alloc);

    omp_alloctrait_t traits[] = {{omp_atk_alignment, 256}};
    omp_allocator_handle_t aligning = omp_init_allocator(omp_default_mem_space, 1, traits);
    void *volatile by_trait = omp_alloc(8, aligning), *volatile by_argument = omp_aligned_alloc(1024, 1024, aligning);
    wrong += (uintptr_t)by_trait % 256 != 0 || (uintptr_t)by_argument % 1024 != 0 || !by_trait || !by_argument;
    wrong += omp_alloc(0, aligning) != NULL;
    omp_free(by_trait, aligning), omp_free(by_argument, aligning);
    omp_destroy_allocator(aligning);
    if (i == 0)
      MARK_DEVICE();
  }
  CHECK(wrong == 0);

  // The pointer itself stays on the main thread's stack, which no other thread can read.
  int squares[100];
#pragma omp target map(from : squares) uses_allocators(omp_default_mem_alloc)
  {
    int *shared;
#pragma omp allocate(shared) allocator(omp_default_mem_alloc)
    shared = omp_alloc(sizeof squares, omp_default_mem_alloc);
#pragma omp parallel for
    for (int i = 0; i < 100; i++)
      shared[i] = i * i;
    for (int i = 0; i < 100; i++)
      squares[i] = shared[i];
    omp_free(shared, omp_default_mem_alloc);
  }
  CHECK(squares[1] == 1 && squares[99] == 99 * 99);
  return finish();
}
