// LDS whose size is given at launch.
#include "check.h"

int main(void) {
  enum { N = 1000 };
  int out[N];
#pragma omp target parallel ompx_dyn_cgroup_mem(N * sizeof(int)) map(from : out, ran_on_device)
  {
    int *shared = llvm_omp_target_dynamic_shared_alloc();
#pragma omp for
    for (int i = 0; i < N; i++)
      shared[i] = 3 * i;
#pragma omp for
    for (int i = 0; i < N; i++)
      out[i] = shared[N - 1 - i];
    MARK_DEVICE();
  }
  for (int i = 0; i < N; i++)
    CHECK(out[i] == 3 * (N - 1 - i));
  return finish();
}
