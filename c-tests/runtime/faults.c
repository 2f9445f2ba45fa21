// Kernels that fault. The program must stop, with the cause in its own terms.
#include "support.h"

static void unmapped_pointer(void) {
  double *samples = calloc(100, sizeof(double));
#pragma omp target
  samples[3] = 1;
}

struct view {
  int *values;
};

static void unattached_member(void) {
  int storage[8];
  struct view view = {storage};
#pragma omp target map(to : view) map(storage)
  view.values[2] = storage[0];
}

static void unmapped_member(void) {
  struct view view = {calloc(1 << 20, sizeof(int))};
#pragma omp target map(to : view)
  view.values[2] = 1;
}

static void null_pointer(void) {
  struct view view = {NULL};
#pragma omp target map(to : view)
  view.values[2] = 1;
}

static void past_the_end(void) {
  int grid[10] = {0}, i = 10;
#pragma omp target map(grid)
  grid[i] = 1;
}

static void never_written(void) {
  int input[10] = {0}, sum;
#pragma omp target map(alloc : input) map(from : sum)
  sum = input[3] + 1;
}

static void after_unmapping(void) {
  int gone[10], *stale;
#pragma omp target data map(alloc : gone)
  stale = omp_get_mapped_ptr(gone, 0);
#pragma omp target is_device_ptr(stale)
  stale[1] = 1;
}

static void trap(void) {
  int result = 0;
#pragma omp target map(result)
  __builtin_trap();
  puts("stale result");
}

// Other threads wait for the device, and for the faulting region's copies.
static void trap_among_waiters(void) {
  int shared[16] = {0};
#pragma omp parallel num_threads(16)
  for (int me = omp_get_thread_num(), round = 0;; round++) {
#pragma omp target nowait map(shared)
    if (me == 5 && round == 3)
      __builtin_trap();
#pragma omp target map(shared)
    shared[me]++;
#pragma omp taskwait
  }
}

MAIN(SCENARIO(unmapped_pointer), SCENARIO(unattached_member), SCENARIO(unmapped_member),
     SCENARIO(null_pointer), SCENARIO(past_the_end), SCENARIO(never_written),
     SCENARIO(after_unmapping), SCENARIO(trap), SCENARIO(trap_among_waiters))
